// Checks the inputs of reductions, and keeps the spells in which they were not finite.
#include <algorithm>
#include <utility>

#include "collectives/values/looks.h"
#include "common/spin_lock.h"
#include "plugin/stacks/backward.h"

namespace ranktrace::collectives::values {
namespace {

namespace format = record::format;
using format::Spell;
using record::Finiteness;
using record::shared;
using Kind = record::OperationKind;
using Table = std::array<Spell, 32>;
constexpr auto kRelaxed = std::memory_order_relaxed;

constexpr uint64_t kOperationsToLookBack = 256;

common::SpinLock table_lock;
std::atomic<int> open_spells = 0;
std::array<bool, 4096> has_been_finite;  // By a hash of the source.
thread_local const Bucket* bucket_of_thread = nullptr;

bool is_open(const Spell& spell) { return spell.count != 0 && spell.end_check == 0; }

// A free slot, or else that of the spell which ended first. The oldest open ones matter most.
Spell* slot_for_new_spell(Table& table) {
  const auto age = [](const Spell& spell) { return is_open(spell) ? UINT64_MAX : spell.end_check; };
  Spell* slot = &*std::ranges::min_element(table, {}, age);
  return is_open(*slot) ? nullptr : slot;
}

// What came before says whether another rank can have passed its NaN on to this one.
void add_history(Spell& spell) {
  const record::Writer& writer = plugin::current_session()->writer;
  size_t known = 0;
  const uint64_t number = spell.first.number;
  for (uint64_t back = 1; back <= kOperationsToLookBack && back < number; ++back) {
    const format::Operation* earlier = writer.find_operation(number - back);
    if (earlier == nullptr) break;
    if (earlier->parent_distance != 0) continue;
    const Kind kind = earlier->tag.kind;
    if (kind == Kind::receive || kind == Kind::all_to_all || kind == Kind::scatter ||
        kind == Kind::neighbor_all_gather || kind == Kind::neighbor_all_to_all)
      spell.flags |= format::kAfterInflow;
    const auto places = std::span(spell.before).first(known);
    if (earlier->tag.channel() == record::Channel::collective && known < spell.before.size() &&
        std::ranges::count(places, earlier->group, &format::GroupPlace::group) == 0)
      spell.before[known++] = {earlier->group, earlier->sequence};
  }
}

struct Input {
  uint64_t number;  // Of the operation that the user's code called.
  uint64_t bytes;
  const Bucket* bucket;
  uint32_t piece;
  bool is_of_gradients;

  void take(const common::Scan& scan) const {
    plugin::Session& session = *plugin::current_session();
    format::Operation* operation = session.writer.find_operation(number);
    if (operation == nullptr) return;
    const Finiteness found = scan.has_nan    ? Finiteness::nan
                             : scan.is_bad() ? Finiteness::infinite
                                             : Finiteness::finite;
    const auto checks = shared(session.header().values.checks);
    checks.store(checks.load(kRelaxed) + 1, kRelaxed);
    const uint64_t source =
        common::mix(uint64_t{operation->site} << 32 | operation->part, operation->group + piece);
    const auto was_finite = shared(has_been_finite[source >> 52]);
    if (scan.is_bad() || open_spells.load(kRelaxed) != 0)
      update_spells(*operation, source, found, scan.first_bad_word, was_finite.load(kRelaxed));
    if (!scan.is_bad()) was_finite.store(true, kRelaxed);
    shared(operation->input)
        .store(std::max(shared(operation->input).load(kRelaxed), found), std::memory_order_release);
  }

  [[nodiscard]] plugin::Ref parameters_at(uint64_t word) const {
    if (bucket == nullptr || bucket->members.empty()) return 0;
    // A hook of DDP's may have converted the bucket to a narrower type.
    const auto elements = static_cast<uint64_t>(bucket->members.back().end);
    if (bytes < elements || bytes % elements != 0) return 0;
    const uint64_t size = bytes / elements;
    // A word may hold the gradients of several parameters, and then each is a suspect.
    common::Text<400> names;
    int64_t start = 0;
    for (const Bucket::Member& member : bucket->members) {
      if (start * size < (word + 1) * 8 && member.end * size > word * 8 && *member.name != '\0')
        names << member.name << '\n';
      start = member.end;
    }
    return plugin::current_session()->intern_text(names, record::Priority::routine);
  }

  [[gnu::noinline]] void update_spells(const format::Operation& operation, uint64_t source,
                                       Finiteness found, uint64_t word, bool was_finite) const {
    plugin::Session& session = *plugin::current_session();
    format::Values& values = session.header().values;
    const common::SpinLock::Hold hold(table_lock);
    auto* table = session.writer.table<Table>(values.spells, format::EntryKind::spells);
    if (table == nullptr) return;
    auto* spell = std::ranges::find_if(
        *table, [&](const Spell& each) { return is_open(each) && each.source == source; });
    const uint64_t check = shared(values.checks).load();
    if (spell == table->end()) {
      spell = found == Finiteness::finite ? nullptr : slot_for_new_spell(*table);
      if (spell == nullptr) return;
      *spell = {
          .first = keep_call(operation),
          .source = source,
          .first_check = check,
          .scaler_updates = shared(values.scaler_updates).load(),
          .parameters = parameters_at(word),
          .found = found,
          .flags = static_cast<uint8_t>(
              (was_finite ? format::kWasFinite : 0) | (is_of_gradients ? format::kOfGradients : 0) |
              (checks() == ValueChecks::all ? format::kInWholeBuffer : 0))};
      add_history(*spell);
      open_spells.fetch_add(1);
    }
    if (found == Finiteness::finite) {
      spell->end_check = check;
      open_spells.fetch_sub(1);
    } else {
      ++spell->count;
      spell->last_number = operation.number;
      spell->last_sequence = operation.sequence;
      spell->last_check = check;
    }
    spell->check = format::check_of(*spell);
  }
};

}  // namespace

const Bucket* enter_bucket(const Bucket* bucket) { return std::exchange(bucket_of_thread, bucket); }

void check_input(Future operation, uint32_t piece, Numbers numbers, const cuda::Track* track) {
  const ValueChecks chosen = checks();
  const format::Operation* own = find_operation(operation);
  if (chosen == ValueChecks::off || own == nullptr || !numbers.format.is_floating() ||
      numbers.bytes == 0)
    return;
  const format::Operation* called =
      own->parent_distance == 0 ? own : find_outermost(operation.number());
  if (called == nullptr || !is_reduction(called->tag.kind) || called->sequence == 0) return;
  // A rank with nothing to offer gives an infinity.
  if (own->tag.reduction == record::Reduction::min || own->tag.reduction == record::Reduction::max)
    numbers.format = numbers.format.allowing_infinity();
  look_at(numbers, chosen == ValueChecks::all ? common::scan_whole : common::scan_sample, track,
          Input{called->number, numbers.bytes, bucket_of_thread, piece + own->parent_distance,
                plugin::training_so_far().has_new_gradients});
}

}  // namespace ranktrace::collectives::values
