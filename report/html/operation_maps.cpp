#include "report/html/operation_maps.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/graph/alignment.h"
#include "analysis/knowledge/evidence.h"
#include "report/words/words.h"

namespace ranktrace::report {
namespace {

using analysis::AlignedGroup;
using record::Channel;

constexpr size_t kMaxGroups = 4;
constexpr uint64_t kColumnsBefore = 5;
constexpr uint64_t kColumnsAfter = 2;
constexpr size_t kLastCalls = 6;
constexpr size_t kMaxUnfoldedRanks = 16;
constexpr const char* kDivergence = "first divergence";
constexpr const char* kNotReached = "not reached by all";

// Where a group's map is centred.
struct Focus {
  const AlignedGroup* aligned = nullptr;
  Channel channel = Channel::collective;
  std::map<uint64_t, std::string> marks;  // By sequence number.
  bool is_in_finding = false;
  bool is_held_up = false;
  bool has_culprit = false;
  uint64_t lead = 0;  // How many calls its first waiting rank is ahead of a culprit in it.

  [[nodiscard]] auto weight() const {
    // The culprit's next call is likeliest in the group that is least ahead of it. Else a small
    // group that is held up is nearer to the cause than a large one.
    const int size = aligned->group().size;
    return std::tuple(is_in_finding, is_held_up, has_culprit, UINT64_MAX - lead,
                      is_held_up ? -size : size);
  }
};

uint64_t count_of(const analysis::Group& group, Channel channel) {
  return channel == Channel::setup ? group.setups : group.collectives;
}

bool is_numbered(const Operation* operation, uint64_t group) {
  return operation != nullptr && operation->group == group && operation->sequence != 0 &&
         operation->channel() <= Channel::collective;
}

class Mapper {
 public:
  Mapper(const analysis::Job& job, const Finding& finding, Sites& sites)
      : job_(job), finding_(finding), sites_(sites) {
    for (const Record& rank : job.ranks) open_.push_back(analysis::open_operation(rank));
  }

  OperationMaps build() {
    const analysis::Alignment alignment = analysis::align(job_);
    std::vector<Focus> focuses;
    for (const auto& [id, group] : alignment) {
      Focus focus = focus_of(group);
      if (last_count(focus) > 0) focuses.push_back(std::move(focus));
    }
    std::stable_sort(focuses.begin(), focuses.end(), [](const Focus& left, const Focus& right) {
      return left.weight() > right.weight();
    });
    OperationMaps maps{.group_count = focuses.size()};
    focuses.resize(std::min(focuses.size(), kMaxGroups));
    if (!focuses.empty() && is_nearest_to_cause(focuses.front()))
      focuses.front().marks.begin()->second = kDivergence;
    for (const Focus& focus : focuses) maps.groups.push_back(map_of(focus));
    if (maps.group_count != 1 || has_unmapped_call(focuses.front())) {
      maps.last_calls = last_calls();
      const Operation* own = finding_.operation;
      maps.leads_with_last_calls = focuses.empty() || focuses.front().marks.empty() ||
                                   (own != nullptr && own->channel() > Channel::collective &&
                                    analysis::is_communication(*own));
    }
    return maps;
  }

 private:
  [[nodiscard]] const Operation* open_of(const Record& rank) const {
    return open_[&rank - job_.ranks.data()];
  }

  static uint64_t last_count(const Focus& focus) {
    uint64_t last = 0;
    for (const auto& [rank, own] : focus.aligned->members)
      last = std::max(last, count_of(*own, focus.channel));
    return last;
  }

  [[nodiscard]] Focus focus_of(const AlignedGroup& aligned) const {
    Focus focus{.aligned = &aligned};
    const uint64_t id = aligned.group().id;
    const auto mark = [&](const Operation* operation, const char* text) {
      if (!is_numbered(operation, id)) return;
      if (focus.marks.empty()) focus.channel = operation->channel();
      if (operation->channel() == focus.channel) focus.marks.try_emplace(operation->sequence, text);
    };
    if (finding_.kind == Kind::straggler) mark(finding_.operation, "last compared");
    if (finding_.disputed != nullptr) {
      if (has_parted_earlier()) mark(finding_.operation, kDivergence);
      mark(finding_.disputed, has_parted_earlier() ? "where it showed" : kDivergence);
    }
    focus.is_in_finding = !focus.marks.empty();

    const Operation* first_open = nullptr;
    uint64_t least = UINT64_MAX;
    for (const auto& [rank, own] : aligned.members) {
      focus.has_culprit = focus.has_culprit || finding_.blames(rank->rank());
      least = std::min(least, own->collectives);
      const Operation* open = open_of(*rank);
      if (is_numbered(open, id) && (first_open == nullptr || open->sequence < first_open->sequence))
        first_open = open;
    }
    // In a job that is well, some rank is always a little ahead.
    if (focus.is_in_finding || finding_.kind == Kind::healthy || finding_.kind == Kind::straggler)
      return focus;
    focus.is_held_up = first_open != nullptr;
    if (focus.is_held_up && focus.has_culprit && finding_.witness != nullptr) {
      focus.lead =
          first_open->number - std::min(first_open->number, finding_.witness->operation_count);
    }
    if (first_open != nullptr &&
        (first_open->channel() == Channel::setup || first_open->sequence <= least)) {
      mark(first_open, "first unfinished");
    } else if (least < last_count(focus)) {
      focus.marks[least + 1] = kNotReached;
    } else {
      return focus;
    }
    focus.is_in_finding =
        finding_.kind == Kind::deadlock && is_numbered(open_of(*finding_.witness), id);
    return focus;
  }

  // Whether the culprit and its group part at the mark. Elsewhere, a mark is only a consequence.
  [[nodiscard]] bool is_nearest_to_cause(const Focus& focus) const {
    return finding_.disputed == nullptr && focus.has_culprit && !focus.marks.empty() &&
           focus.marks.begin()->second == kNotReached;
  }

  // The rule has walked back from the dispute. A rank that left has only its last call to show.
  [[nodiscard]] bool has_parted_earlier() const {
    return finding_.disputed != nullptr && finding_.operation != nullptr &&
           finding_.operation != finding_.disputed &&
           finding_.operation != analysis::last_operation(*finding_.witness);
  }

  [[nodiscard]] std::string mark_of(const Record& rank, const Operation& operation) const {
    if (operation.tag.lacks_storage()) return "no storage";
    if (finding_.disputed == nullptr) return {};
    if (&operation == finding_.operation && has_parted_earlier()) return "parts here";
    const bool is_disputed = &operation == finding_.disputed ||
                             (operation.channel() <= Channel::collective &&
                              analysis::has_same_number(operation, *finding_.disputed));
    if (!is_disputed) return {};
    if (finding_.culprits.empty()) return "disputed";
    return finding_.blames(rank.rank()) ? "differs" : "";
  }

  [[nodiscard]] Cell marked_cell(const Record& rank, const Operation& operation) const {
    Cell cell = cell_of(rank, operation, sites_);
    cell.mark = mark_of(rank, operation);
    return cell;
  }

  [[nodiscard]] Row row_of(const Record& rank) const {
    return {
        {rank.rank()}, finding_.blames(rank.rank()), std::string(name_of(analysis::fate_of(rank)))};
  }

  static std::vector<Column> columns_of(const Focus& focus) {
    const uint64_t last = last_count(focus);
    std::map<uint64_t, std::string> marks = focus.marks;
    const auto add_around = [&](uint64_t centre, uint64_t before, uint64_t after) {
      for (uint64_t back = 0; back <= before && back < centre; ++back)
        marks.try_emplace(centre - back);
      for (uint64_t ahead = 1; ahead <= after && centre + ahead <= last; ++ahead)
        marks.try_emplace(centre + ahead);
    };
    if (focus.marks.size() > 1) {
      for (const auto& [sequence, mark] : focus.marks) add_around(sequence, 2, 1);
    } else {
      add_around(marks.empty() ? last : marks.begin()->first, kColumnsBefore, kColumnsAfter);
    }
    std::vector<Column> columns;
    columns.reserve(marks.size());
    for (const auto& [sequence, mark] : marks) columns.push_back({sequence, mark});
    return columns;
  }

  [[nodiscard]] Row member_row(const Record& rank, const Focus& focus,
                               const std::vector<Column>& columns) const {
    const analysis::Group* own = rank.find_group(focus.aligned->group().id);
    Row row = row_of(rank);
    for (const Column& column : columns) {
      const auto call = std::find_if(rank.operations.rbegin(), rank.operations.rend(),
                                     [&](const Operation& operation) {
                                       return operation.sequence == column.sequence &&
                                              operation.group == focus.aligned->group().id &&
                                              operation.channel() == focus.channel;
                                     });
      if (call != rank.operations.rend()) {
        row.cells.push_back(marked_cell(rank, *call));
      } else if (own == nullptr) {
        row.cells.push_back({CellState::unknown});
      } else {
        const bool is_made = count_of(*own, focus.channel) >= column.sequence;
        row.cells.push_back({is_made ? CellState::forgotten : CellState::absent});
      }
    }
    return row;
  }

  [[nodiscard]] GroupMap map_of(const Focus& focus) const {
    const analysis::Group& group = focus.aligned->group();
    GroupMap map{.title = fmt::format("{} group {}", name_of(group.runtime),
                                      name_group(*focus.aligned->members.front().first, group.id)),
                 .size = group.size,
                 .is_of_setups = focus.channel == Channel::setup,
                 .columns = columns_of(focus)};
    std::vector<int> members = group.all_members();
    for (const auto& [rank, own] : focus.aligned->members) members.push_back(rank->rank());
    std::sort(members.begin(), members.end());
    members.erase(std::unique(members.begin(), members.end()), members.end());
    Rows rows;
    Row missing{.fate = "no record",
                .cells = std::vector<Cell>(map.columns.size(), {CellState::unknown})};
    for (const int member : members) {
      if (const Record* rank = job_.find(member)) {
        rows.add(member_row(*rank, focus, map.columns));
      } else {
        missing.ranks.push_back(member);
      }
    }
    if (!missing.ranks.empty()) rows.add(std::move(missing));
    map.rows = rows.take();
    return map;
  }

  // The latest first. A call that the rank still waits for is among them, however old it is.
  [[nodiscard]] std::vector<const Operation*> latest_of(const Record& rank) const {
    std::vector<const Operation*> calls;
    for (auto at = rank.operations.rbegin();
         at != rank.operations.rend() && calls.size() < kLastCalls; ++at) {
      if (at->parent == 0) calls.push_back(&*at);
    }
    const Operation* open = open_of(rank);
    if (open != nullptr && calls.size() == kLastCalls && open->number < calls.back()->number)
      calls.back() = open;
    return calls;
  }

  [[nodiscard]] bool has_unmapped_call(const Focus& focus) const {
    return std::any_of(job_.ranks.begin(), job_.ranks.end(), [&](const Record& rank) {
      const auto calls = latest_of(rank);
      return std::any_of(calls.begin(), calls.end(), [&](const Operation* call) {
        return analysis::is_communication(*call) && call->channel() != Channel::setup &&
               !is_numbered(call, focus.aligned->group().id);
      });
    });
  }

  // Without its peer's number or its group's name, so that ranks in the same role fold.
  static std::string name_role(const Record& rank, const Operation& call, std::string name) {
    if (const std::string peer = name_relative_peer(rank, call); !peer.empty()) name += " " + peer;
    if (call.channel() == Channel::collective && call.sequence != 0)
      name += fmt::format(" #{}", call.sequence);
    const analysis::Group* group = rank.find_group(call.group);
    if (group != nullptr && !group->has(format::kWorld))
      name += fmt::format(" on a group of {}", group->size);
    return name;
  }

  [[nodiscard]] std::vector<Row> last_calls() const {
    Rows rows;
    for (const Record& rank : job_.ranks) {
      Row row = row_of(rank);
      row.cells.resize(kLastCalls);
      const bool is_exact = job_.ranks.size() <= kMaxUnfoldedRanks || &rank == finding_.witness;
      auto cell = row.cells.rbegin();
      for (const Operation* call : latest_of(rank)) {
        *cell = marked_cell(rank, *call);
        cell->name = is_exact ? name_operation(rank, *call) : name_role(rank, *call, cell->name);
        ++cell;
      }
      rows.add(std::move(row));
    }
    return rows.take();
  }

  const analysis::Job& job_;
  const Finding& finding_;
  Sites& sites_;
  std::vector<const Operation*> open_;  // As in `Job::ranks`.
};

}  // namespace

OperationMaps map_operations(const analysis::Job& job, const Finding& finding, Sites& sites) {
  return Mapper(job, finding, sites).build();
}

}  // namespace ranktrace::report
