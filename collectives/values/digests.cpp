// Keeps digests of what must be equal on all ranks: results of collectives, and replicas.
#include "collectives/values/looks.h"
#include "common/clock.h"
#include "common/spin_lock.h"

namespace ranktrace::collectives::values {
namespace {

namespace format = record::format;
using common::mix;
using record::shared;
using Hold = common::SpinLock::Hold;

constexpr size_t kBlocksOfLevel = 256;
using Blocks = std::array<format::DigestBlock, format::kDigestLevels * kBlocksOfLevel>;
using Parameters = std::array<format::Parameter, 2048>;

enum Counter : uint64_t { kLastIndex = 50, kParameterSlot };

common::SpinLock lock;
std::array<std::array<uint64_t, format::kDigestLevels>, 2>
    blocks_made;  // Of results, and replicas.
uint64_t parameters_made = 0;

uint32_t in_brief(uint64_t hash) { return static_cast<uint32_t>(hash >> 32); }

// Each level is a ring. Sums let the items of a block come in any order, as they do from streams.
void add_to_blocks(const format::KeptCall& call, uint32_t model, uint64_t index, uint64_t item,
                   uint64_t digest) {
  plugin::Session& session = *plugin::current_session();
  format::Values& values = session.header().values;
  auto* table = session.writer.table<Blocks>(model == 0 ? values.results : values.replicas,
                                             format::EntryKind::digests);
  for (uint32_t level = 0; table != nullptr && level < format::kDigestLevels; ++level) {
    uint64_t& made = blocks_made[model == 0 ? 0 : 1][level];
    const auto slot = [&](uint64_t count) {
      return &(*table)[level * kBlocksOfLevel + count % kBlocksOfLevel];
    };
    const uint64_t number = index >> level * format::kIndexBitsOfLevel;
    format::DigestBlock* block = nullptr;
    for (uint64_t back = 1; block == nullptr && back <= std::min<uint64_t>(made, kBlocksOfLevel);
         ++back) {
      format::DigestBlock* older = slot(made - back);
      if (older->block == number && older->first.group == call.group && older->model == model)
        block = older;
    }
    if (block == nullptr) {
      block = slot(made++);
      *block = {.first = call, .block = number, .model = model, .level = level};
    }
    block->last_sequence = std::max(block->last_sequence, call.sequence);
    block->last_training_steps = std::max(block->last_training_steps, call.training_steps);
    const uint64_t covered = mix(mix(index, call.sequence), item);
    block->covered += in_brief(covered);
    block->digest += in_brief(mix(covered, digest));
    block->check = format::check_of(*block);
  }
}

struct Result {
  uint64_t number;
  uint64_t item;

  // Which NaN a sum gives depends on the order of its operands.
  void take(const common::Scan& scan) const {
    const format::Operation* operation = find_operation(Future(number));
    if (operation == nullptr) return;
    const Hold hold(lock);
    add_to_blocks(keep_call(*operation), 0, operation->sequence, item,
                  scan.has_nan ? 0 : scan.digest());
  }
};

struct Replica {
  format::KeptCall call;
  uint64_t index;
  uint64_t item;
  format::Parameter* parameter;  // Null if the table is full.
  uint32_t model;

  void take(const common::Scan& scan) const {
    const Hold hold(lock);
    add_to_blocks(call, model, index, item, scan.digest());
    if (parameter == nullptr) return;
    std::shift_right(parameter->latest.begin(), parameter->latest.end(), 1);
    parameter->latest.front() = {static_cast<uint32_t>(index), in_brief(mix(0, scan.digest()))};
    parameter->check = format::check_of(*parameter);
  }
};

format::Parameter* slot_of_parameter(uint64_t group, uint32_t model, std::string_view name) {
  plugin::Session& session = *plugin::current_session();
  const Hold hold(lock);
  auto* table = session.writer.table<Parameters>(session.header().values.parameters,
                                                 format::EntryKind::parameters);
  uint64_t* slot =
      session.counters.claim(common::mix_text(mix(mix(kParameterSlot, group), model), name));
  if (table == nullptr || slot == nullptr || (*slot == 0 && parameters_made == table->size()))
    return nullptr;
  if (*slot == 0) {
    *slot = ++parameters_made;
    (*table)[*slot - 1] = {group, model, session.intern_text(name, record::Priority::routine)};
  }
  return &(*table)[*slot - 1];
}

}  // namespace

void check_result(Future operation, uint32_t piece, Numbers numbers, const cuda::Track* track) {
  const format::Operation* own = find_operation(operation);
  const format::Operation* called = own == nullptr ? nullptr : find_outermost(operation.number());
  if (checks() != ValueChecks::all || called == nullptr || called->sequence == 0 ||
      !has_common_result(own->tag) || !has_common_result(called->tag) || numbers.bytes == 0)
    return;
  if (own->tag.kind != record::OperationKind::all_reduce) numbers.format = {};
  look_at(numbers, common::digest_of, track, Result{called->number, mix(piece, numbers.bytes)});
}

// The group's count of collectives is the index, since ranks that DDP's `join` has stood in for
// have made fewer steps. Without collectives, the index counts on by itself.
ReplicaCheck::ReplicaCheck(const Group& group, uint32_t model, plugin::Caller caller)
    : model_(model) {
  plugin::Session& session = *plugin::current_session();
  call_ = {.number = session.writer.position(),
           .group = group.id,
           .sequence = group.collectives,
           .time = common::now(),
           .site = plugin::call_site(session, caller),
           .runtime = group.runtime};
  add_steps(call_);
  // The optimizer's step has been counted, and has changed nothing yet.
  call_.training_steps =
      std::max<uint64_t>(shared(session.header().interpreter.steps.count).load(), 1) - 1;
  if (uint64_t* last = session.counters.claim(mix(mix(kLastIndex, group.id), model)))
    index_ = *last = std::max(*last + 1, call_.sequence);
}

void ReplicaCheck::add(std::string_view name, Numbers numbers, const cuda::Track* track) {
  if (checks() != ValueChecks::all || index_ == 0 || numbers.bytes == 0) return;
  look_at(numbers, common::digest_of, track,
          Replica{call_, index_, mix(added_++, numbers.bytes),
                  slot_of_parameter(call_.group, model_, name), model_});
}

}  // namespace ranktrace::collectives::values
