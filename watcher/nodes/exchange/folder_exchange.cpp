#include "watcher/nodes/exchange/folder_exchange.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "common/files.h"
#include "record/live/shared_folder.h"
#include "watcher/nodes/exchange/round_json.h"

namespace ranktrace::watcher::nodes {
namespace {

using common::File;
using common::Path;
using record::meeting_path;

constexpr std::string_view kRoundName = "round";
constexpr std::string_view kWaitAlarmName = "alarm-wait";
constexpr std::string_view kFailureAlarmName = "alarm-failure";
constexpr std::string_view kTermPrefix = "term-";

bool create_first(const Path& path) {
  return static_cast<bool>(File(path.c_str(), O_WRONLY | O_CREAT | O_EXCL));
}

bool create_if_absent(const Path& path) { return create_first(path) || errno == EEXIST; }

// Goes on while `visit` returns true. False if the listing has failed.
template <typename Visit>
bool visit_names(const Path& folder, Visit visit) {
  std::error_code error;
  std::filesystem::directory_iterator entry(folder.view(), error);
  while (!error && entry != end(entry) && visit(entry->path().filename().native()))
    entry.increment(error);
  return !error;
}

std::optional<uint32_t> parse_count(std::string_view text) {
  const auto count = common::parse_unsigned(text);
  if (!count || *count > kMaxCount) return std::nullopt;
  return static_cast<uint32_t>(*count);
}

// It is all in the name, so that the leader learns of every node from one listing.
Path attendance_path(const std::string& folder, const Attendance& attendance) {
  return meeting_path(folder, "nodes/", attendance.node, '-', attendance.answered_round, '-',
                      attendance.rank_count, attendance.has_ended ? "-ended" : "-running");
}

std::optional<Attendance> parse_attendance(std::string_view name, int world_size) {
  const auto node = parse_count(common::take_field(name, '-'));
  const auto round = parse_count(common::take_field(name, '-'));
  const auto ranks = parse_count(common::take_field(name, '-'));
  if (!node || !round || !ranks || std::cmp_greater_equal(*node, world_size) ||
      (name != "ended" && name != "running"))
    return std::nullopt;
  return Attendance{static_cast<int>(*node), *round, name == "ended", static_cast<int>(*ranks)};
}

}  // namespace

std::optional<Round> FolderExchange::read_round() {
  // Opening the folder makes an NFS client drop what it has cached of the names in it.
  const File folder(meeting_path(folder_).c_str(), O_RDONLY | O_DIRECTORY);
  std::string buffer(kMaxRoundBytes + 1, '\0');
  const std::string_view text =
      common::read_start(meeting_path(folder_, kRoundName).c_str(), buffer);
  return text.empty() ? std::nullopt : round_from_json(text, world_size_);
}

std::optional<News> FolderExchange::read_news() {
  News news;
  const bool is_read = visit_names(meeting_path(folder_), [&](std::string_view name) {
    if (name == kFailureAlarmName) news.alarm = Alarm::failure;
    if (name == kWaitAlarmName && !news.alarm) news.alarm = Alarm::wait;
    if (name.starts_with(kTermPrefix))
      news.term = std::max(news.term, parse_count(name.substr(kTermPrefix.size())).value_or(0));
    return true;
  });
  return is_read ? std::optional(news) : std::nullopt;
}

std::optional<std::vector<Attendance>> FolderExchange::read_attendance() {
  std::vector<Attendance> nodes;
  const bool is_read = visit_names(meeting_path(folder_, "nodes"), [&](std::string_view name) {
    if (const auto one = parse_attendance(name, world_size_)) nodes.push_back(*one);
    return true;
  });
  return is_read ? std::optional(std::move(nodes)) : std::nullopt;
}

std::optional<bool> FolderExchange::has_other_node() {
  bool is_found = false;
  const bool is_read = visit_names(meeting_path(folder_, "nodes"), [&](std::string_view name) {
    const auto one = parse_attendance(name, world_size_);
    is_found = one && one->node != node_;
    return !is_found;
  });
  return is_read ? std::optional(is_found) : std::nullopt;
}

bool FolderExchange::claim_term(uint32_t term) {
  return create_first(meeting_path(folder_, kTermPrefix, term));
}

bool FolderExchange::write_round(const Round& round) {
  return common::replace_file(meeting_path(folder_, kRoundName), round_to_json(round));
}

bool FolderExchange::attend(const Attendance& attendance) {
  const Path path = attendance_path(folder_, attendance);
  if (attended_) {
    // If the old name stayed beside a new one, the node would seem silent for ever.
    const bool is_renamed = rename(attendance_path(folder_, *attended_).c_str(), path.c_str()) == 0;
    if (!is_renamed && (errno != ENOENT || !create_if_absent(path))) return false;
  } else if (!create_if_absent(path)) {
    return false;
  }
  attended_ = attendance;
  return true;
}

bool FolderExchange::raise(Alarm alarm) {
  return create_if_absent(
      meeting_path(folder_, alarm == Alarm::failure ? kFailureAlarmName : kWaitAlarmName));
}

void FolderExchange::clear_alarms() {
  for (const std::string_view name : {kWaitAlarmName, kFailureAlarmName})
    unlink(meeting_path(folder_, name).c_str());
}

void FolderExchange::keep_alive() { utimensat(AT_FDCWD, folder_.c_str(), nullptr, 0); }

void FolderExchange::close() { create_if_absent(meeting_path(folder_, "closed")); }

}  // namespace ranktrace::watcher::nodes
