#include "watcher/nodes/exchange/store_exchange.h"

#include <fmt/format.h>

#include <map>

#include "common/hash.h"
#include "common/text.h"
#include "record/bytes.h"
#include "report/text/lines.h"
#include "watcher/nodes/exchange/round_json.h"

namespace ranktrace::watcher::nodes {
namespace {

// A round's list is emptied well before its next use, so that a late leader cannot wipe answers.
constexpr uint32_t kAnswerLists = 4;

struct ListItem {
  int32_t node;
  uint32_t round;
};

template <typename Visit>
void for_each_listed(std::string_view list, int world_size, Visit visit) {
  while (list.size() >= sizeof(ListItem)) {
    const auto item = record::take<ListItem>(list);
    if (item.node >= 0 && item.node < world_size) visit(item);
  }
}

std::string key_of_job(int world_size, std::string_view name) {
  return fmt::format("/ranktrace-1/{}/{}", world_size, name);
}

uint32_t leading_count(std::string_view text) {
  const uint64_t count = common::parse_unsigned(common::take_field(text, ' ')).value_or(0);
  return count <= kMaxCount ? count : 0;
}

// Whoever has written it, it can only look like a verdict of ours.
std::string as_own_lines(std::string_view text) {
  report::Lines lines(report::kJobPrefix);
  while (!text.empty()) {
    const std::string_view line = common::take_field(text, '\n');
    if (line.starts_with(report::kJobPrefix)) lines.add(0, line.substr(report::kJobPrefix.size()));
  }
  return lines.text().plain();
}

}  // namespace

std::string Seat::key(std::string_view name) const {
  return key_of_job(world_size, fmt::format("{}/{}", attempt, name));
}

std::string Seat::summary_key(int of_node) const {
  return key_of_job(world_size, fmt::format("summary/{}/{}", attempt % 2, of_node));
}

std::optional<Seat> take_seat(TcpStore& store, int node, int world_size, uint64_t watcher,
                              uint64_t folder) {
  constexpr int kMaxTries = 8;
  const std::string latest_key = key_of_job(world_size, "attempt");
  const std::string own = fmt::format("{:x} {:x}", watcher, folder);
  auto latest = store.read(latest_key);
  for (int tries = 0; latest && tries < kMaxTries; ++tries) {
    Seat seat{node, world_size, leading_count(*latest)};
    const auto holder = store.compare_and_set(seat.key(fmt::format("node/{}", node)), "", own);
    const auto closed = store.read(seat.key("closed"));
    if (!holder || !closed) return std::nullopt;
    if (*holder != own || !closed->empty()) {
      latest = store.compare_and_set(latest_key, *latest, std::to_string(seat.attempt + 1));
      continue;
    }
    const auto first = store.compare_and_set(seat.key("first"), "", own);
    if (!first) return std::nullopt;
    seat.meeting = common::mix_text(seat.attempt, *first) | 1U;
    seat.is_first = *first == own;
    seat.shares_folder_with_first = folder != 0 && first->ends_with(own.substr(own.find(' ')));
    const bool needs_store = !seat.is_first && !seat.shares_folder_with_first;
    return needs_store && !store.write(seat.key("second"), "1") ? std::nullopt
                                                                : std::optional(seat);
  }
  return std::nullopt;
}

std::string StoreExchange::answers_key(uint32_t round) const {
  return seat_.key(fmt::format("answers/{}", round % kAnswerLists));
}

std::string StoreExchange::alarm_key(Alarm alarm) const {
  return seat_.key(alarm == Alarm::failure ? "alarm-failure" : "alarm-wait");
}

std::optional<Round> StoreExchange::read_round() {
  const auto text = store_.read(seat_.key("round"));
  auto round = text && !text->empty() ? round_from_json(*text, seat_.world_size) : std::nullopt;
  if (round) round->verdict = as_own_lines(round->verdict);
  return round;
}

std::optional<News> StoreExchange::read_news() {
  auto values =
      store_.read(std::array{alarm_key(Alarm::wait), alarm_key(Alarm::failure), seat_.key("term")});
  if (!values) return std::nullopt;
  last_term_ = std::move((*values)[2]);
  News news{.term = leading_count(last_term_)};
  if (!(*values)[0].empty()) news.alarm = Alarm::wait;
  if (!(*values)[1].empty()) news.alarm = Alarm::failure;
  return news;
}

std::optional<std::vector<Attendance>> StoreExchange::read_attendance() {
  return read_attendance(written_round_, timing::kStorePatience);
}

std::optional<std::vector<Attendance>> StoreExchange::read_attendance(uint32_t round,
                                                                      int64_t patience) {
  const auto lists =
      store_.read(std::array{seat_.key("nodes"), answers_key(round), seat_.key("ended")}, patience);
  if (!lists) return std::nullopt;
  std::map<int, Attendance> by_node;
  for_each_listed((*lists)[0], seat_.world_size,
                  [&](ListItem item) { by_node[item.node].node = item.node; });
  for_each_listed((*lists)[1], seat_.world_size, [&](ListItem item) {
    if (item.round == round) by_node[item.node] = {item.node, round};
  });
  for_each_listed((*lists)[2], seat_.world_size, [&](ListItem item) {
    by_node[item.node] = {item.node, 0, true};
  });
  std::vector<Attendance> nodes;
  nodes.reserve(by_node.size());
  for (const auto& [node, attendance] : by_node) nodes.push_back(attendance);
  return nodes;
}

std::optional<bool> StoreExchange::has_other_node() {
  if (!seat_.is_first) return true;
  const auto second = store_.read(seat_.key("second"));
  return second ? std::optional(!second->empty()) : std::nullopt;
}

bool StoreExchange::claim_term(uint32_t term) {
  const std::string claim = fmt::format("{} {}", term, seat_.node);
  return store_.compare_and_set(seat_.key("term"), last_term_, claim) == claim;
}

bool StoreExchange::write_round(const Round& round) {
  if (std::exchange(written_round_, round.number) != round.number)
    store_.write(answers_key(round.number + kAnswerLists / 2), "");
  return store_.write(seat_.key("round"), round_to_json(round));
}

bool StoreExchange::attend(const Attendance& attendance) {
  const ListItem item{attendance.node, attendance.answered_round};
  is_listed_ = is_listed_ || store_.append(seat_.key("nodes"), record::bytes_of(item));
  if (!is_listed_ || (!attendance.has_ended && item.round == 0)) return is_listed_;
  return store_.append(attendance.has_ended ? seat_.key("ended") : answers_key(item.round),
                       record::bytes_of(item));
}

bool StoreExchange::raise(Alarm alarm) { return store_.write(alarm_key(alarm), "1"); }

void StoreExchange::clear_alarms() {
  for (const Alarm alarm : {Alarm::wait, Alarm::failure}) store_.write(alarm_key(alarm), "");
}

void StoreExchange::close() { store_.write(seat_.key("closed"), "1"); }

}  // namespace ranktrace::watcher::nodes
