#include "watcher/nodes/board.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>
#include <sstream>

#include "common/files.h"
#include "record/live/shared_folder.h"

namespace ranktrace::watcher {
namespace {

using common::File;
using record::meeting_path;

constexpr std::array<std::string_view, 2> kAlarmNames{"alarm-wait", "alarm-failure"};
constexpr std::string_view kTermPrefix = "term-";

bool create(const common::Path& path) {
  return static_cast<bool>(File(path.c_str(), O_WRONLY | O_CREAT | O_EXCL));
}

std::string name_of(const NodePost& node) {
  return fmt::format("{}-{}-{}", node.name, node.round, node.has_ended ? "ended" : "running");
}

NodePost post_named(std::string_view name) {
  const auto number = [&] {
    return common::parse_unsigned(common::take_field(name, '-')).value_or(0);
  };
  return {static_cast<int>(number()), static_cast<uint32_t>(number()), name == "ended"};
}

}  // namespace

Call Board::read_call() const {
  // Opening the folder makes an NFS client drop what it has cached of the names in it.
  const File folder(meeting_path(folder_).c_str(), O_RDONLY | O_DIRECTORY);
  std::array<char, size_t{16} << 10> buffer{};
  std::string_view text = common::read_start(meeting_path(folder_, "call").c_str(), buffer);
  std::istringstream fields{std::string(common::take_field(text, '\n'))};
  Call call;
  if (!(fields >> call.term >> call.round >> call.judged_round >> call.wants_whole_records >>
        call.ends_job >> call.is_vacant >> call.insists_on >> call.printer))
    return {};
  for (int rank = 0; fields >> rank;) call.culprits.push_back(rank);
  call.verdict = text;
  return call;
}

void Board::write_call(const Call& call) const {
  common::replace_file(
      meeting_path(folder_, "call"),
      fmt::format("{} {} {} {:d} {:d} {:d} {} {} {}\n{}", call.term, call.round, call.judged_round,
                  call.wants_whole_records, call.ends_job, call.is_vacant, call.insists_on,
                  call.printer, fmt::join(call.culprits, " "), call.verdict));
}

void Board::post(const NodePost& node, const std::optional<NodePost>& before) const {
  const common::Path path = meeting_path(folder_, "nodes/", name_of(node));
  if (!before ||
      rename(meeting_path(folder_, "nodes/", name_of(*before)).c_str(), path.c_str()) != 0)
    create(path);
}

std::vector<NodePost> Board::nodes() const {
  std::vector<NodePost> nodes;
  common::for_each_name(meeting_path(folder_, "nodes").c_str(),
                        [&](std::string_view name) { nodes.push_back(post_named(name)); });
  return nodes;
}

bool Board::has_other_node(int own_name) const {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(meeting_path(folder_, "nodes").view(), error), end;
       !error && entry != end; entry.increment(error)) {
    if (post_named(entry->path().filename().string()).name != own_name) return true;
  }
  return false;
}

void Board::raise(Alarm alarm) const {
  create(meeting_path(folder_, kAlarmNames.at(static_cast<size_t>(alarm))));
}

void Board::clear_alarms() const {
  for (const std::string_view name : kAlarmNames) unlink(meeting_path(folder_, name).c_str());
}

Board::News Board::read_news() const {
  News news;
  common::for_each_name(meeting_path(folder_).c_str(), [&](std::string_view name) {
    if (name == kAlarmNames.back()) news.alarm = Alarm::failure;
    if (name == kAlarmNames.front() && !news.alarm) news.alarm = Alarm::wait;
    if (name.starts_with(kTermPrefix)) {
      const auto term = common::parse_unsigned(name.substr(kTermPrefix.size())).value_or(0);
      news.term = std::max(news.term, static_cast<uint32_t>(term));
    }
  });
  return news;
}

bool Board::claim_term(uint32_t term) const {
  return create(meeting_path(folder_, kTermPrefix, term));
}

void Board::close() const { create(meeting_path(folder_, "closed")); }

}  // namespace ranktrace::watcher
