// Follows the string variables at each call site. Ranks that loop over a set go through the same
// keys, each in an order of its own.
#include "collectives/values/looks.h"
#include "common/files.h"
#include "common/spin_lock.h"
#include "plugin/python/string_variables.h"
#include "plugin/stacks/backward.h"

namespace ranktrace::collectives::values {
namespace {

namespace format = record::format;
using common::mix;
using Table = std::array<format::KeyOrder, 128>;

// A variable stays out of the record while it is constant, as a password would be.
struct Tally {
  uint64_t key;
  uint64_t first_value;
  uint64_t count;
  uint64_t run;  // The sequence number of its first call since the last backward pass.
  uint32_t backward_passes;
  uint32_t unordered;
  uint32_t ordered;
  format::KeyOrder* shown;
};

constexpr size_t kProbes = 16;

common::SpinLock lock;
std::array<Tally, 4096> tallies;
size_t shown_count = 0;

Tally* tally_for(uint64_t key) {
  for (size_t probe = 0; probe < kProbes; ++probe) {
    Tally& tally = tallies[((key >> 32) + probe) % tallies.size()];
    if (tally.count == 0) tally.key = key;
    if (tally.key == key) return &tally;
  }
  return nullptr;
}

format::KeyOrder* show(const format::Operation& operation,
                       const plugin::python::StringVariable& variable) {
  plugin::Session& session = *plugin::current_session();
  auto* table = session.writer.table<Table>(session.header().values.keys, format::EntryKind::keys);
  if (table == nullptr || shown_count == table->size()) return nullptr;
  return &((*table)[shown_count++] = {
               .first = keep_call(operation),
               .variable = session.intern_text(variable.name, record::Priority::routine),
               .depth = variable.depth});
}

void note_variable(void* state, const plugin::python::StringVariable& variable) {
  const auto& operation = *static_cast<const format::Operation*>(state);
  const common::SpinLock::Hold hold(lock);
  Tally* tally = tally_for(
      common::mix_text(mix(mix(operation.site, operation.group), variable.depth), variable.name));
  if (tally == nullptr) return;
  const uint32_t passes = plugin::training_so_far().backward_passes;
  if (tally->count == 0) tally->first_value = variable.digest;
  // Ranks may well take their tasks in different orders, with a training step for each.
  if (tally->count++ == 0 || tally->backward_passes != passes) tally->run = operation.sequence;
  tally->backward_passes = passes;
  tally->unordered += mix(mix(0, tally->run), variable.digest) >> 32;
  tally->ordered += mix(mix(1, operation.sequence), variable.digest) >> 32;
  if (tally->shown == nullptr && variable.digest != tally->first_value)
    tally->shown = show(operation, variable);
  if (tally->shown == nullptr) return;
  tally->shown->count = tally->count;
  tally->shown->unordered = tally->unordered;
  tally->shown->ordered = tally->ordered;
  tally->shown->check = format::check_of(*tally->shown);
}

}  // namespace

void check_keys(Future operation) {
  format::Operation* own = checks() == ValueChecks::all ? find_operation(operation) : nullptr;
  if (own == nullptr || own->parent_distance != 0 || own->part != 0 || own->site == 0 ||
      own->sequence == 0 ||
      (!is_reduction(own->tag.kind) && own->tag.kind != record::OperationKind::all_gather))
    return;
  const common::KeepErrno keep;
  plugin::python::for_each_string_variable(note_variable, own);
}

}  // namespace ranktrace::collectives::values
