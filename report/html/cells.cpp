#include "report/html/cells.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "report/words/rows.h"
#include "report/words/words.h"

namespace ranktrace::report {
namespace {

using record::State;

CellState state_of(const Operation& operation) {
  if (operation.state < State::completed) return CellState::unfinished;
  if (operation.state == State::completed) return CellState::completed;
  return operation.state == State::failed ? CellState::failed : CellState::unseen;
}

std::string arguments_of(const Record& rank, const Operation& operation) {
  if ((operation.tag.flags & record::format::kUneven) != 0) return "sizes may differ by rank";
  const std::string call = describe_call(rank, operation);
  const size_t name_size = name_operation(rank, operation).size();
  return std::string(common::slice(call, call.find_first_not_of(", ", name_size)));
}

std::string content_of(const Row& row) {
  std::string content = fmt::format("{}{}", row.is_culprit, row.fate);
  for (const Cell& cell : row.cells) {
    for (const std::string* part : {&cell.name, &cell.arguments, &cell.site, &cell.mark})
      content.append(*part).push_back('\0');
    content.append(name_of(cell.state)).append(cell.step ? std::to_string(*cell.step) : "");
  }
  return content;
}

}  // namespace

std::string_view name_of(CellState state) {
  constexpr std::array kNames{"completed", "unfinished", "failed",  "unseen",
                              "absent",    "forgotten",  "unknown", "blank"};
  return kNames.at(static_cast<size_t>(state));
}

Cell cell_of(const Record& rank, const Operation& operation, Sites& sites) {
  const auto& site = sites.of(rank, operation);
  Cell cell{.state = state_of(operation),
            .name = name_call(operation),
            .arguments = arguments_of(rank, operation),
            .site = name_location(site),
            .step = rank.step_of(operation.number)};
  if (cell.state == CellState::completed && operation.start_time > 0 &&
      operation.end_time > operation.start_time)
    cell.shortest = cell.longest = operation.end_time - operation.start_time;
  return cell;
}

std::string name_relative_peer(const Record& rank, const Operation& operation) {
  const int peer = analysis::global_peer(rank, operation);
  if (operation.channel() <= record::Channel::collective || peer < 0) return {};
  return fmt::format("{} rank {:+}", operation.channel() == record::Channel::send ? "to" : "from",
                     int64_t{peer} - rank.rank());
}

void Rows::add(Row row) {
  const auto [entry, is_new] = by_content_.try_emplace(content_of(row), rows_.size());
  if (is_new) return rows_.push_back(std::move(row));
  Row& same = rows_[entry->second];
  same.ranks.insert(same.ranks.end(), row.ranks.begin(), row.ranks.end());
  for (size_t index = 0; index < row.cells.size(); ++index) {
    Cell& known = same.cells[index];
    const Cell& cell = row.cells[index];
    if (cell.shortest < 0) continue;
    known.shortest = known.shortest < 0 ? cell.shortest : std::min(known.shortest, cell.shortest);
    known.longest = std::max(known.longest, cell.longest);
  }
}

std::vector<Row> Rows::take() {
  std::stable_sort(rows_.begin(), rows_.end(), [](const Row& left, const Row& right) {
    return std::pair(left.is_culprit, left.ranks.size()) >
           std::pair(right.is_culprit, right.ranks.size());
  });
  return std::move(rows_);
}

}  // namespace ranktrace::report
