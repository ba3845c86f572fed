// The checks of the numbers in a rank's buffers. None changes a buffer or waits for a stream.
#pragma once

#include "collectives/operation.h"
#include "collectives/values/bucket.h"
#include "common/numbers.h"
#include "common/settings.h"
#include "cuda/completion.h"

namespace ranktrace::collectives::values {

using common::Numbers;
using common::ValueChecks;

// The job's RANKTRACE_VALUES, until `turn_off`.
extern std::atomic<ValueChecks> chosen_checks;
inline ValueChecks checks() { return chosen_checks.load(std::memory_order_relaxed); }
inline void turn_off() { chosen_checks.store(ValueChecks::off); }

// Of a type that says no more than its kind and size. Eight bits have several formats.
constexpr common::NumberFormat format_of(record::Element element, uint32_t size) {
  if (element == record::Element::brain_floating) return common::kBfloat16;
  if (element == record::Element::complex) size /= 2;
  if (element != record::Element::complex && element != record::Element::floating) return {};
  return size == 8   ? common::kFloat64
         : size == 4 ? common::kFloat32
         : size == 2 ? common::kFloat16
                     : common::NumberFormat{};
}

constexpr bool is_reduction(record::OperationKind kind) {
  using Kind = record::OperationKind;
  return kind == Kind::all_reduce || kind == Kind::reduce || kind == Kind::reduce_scatter ||
         kind == Kind::scan || kind == Kind::exclusive_scan;
}

// Whether all members must get the same bits. Those of a minimum or a maximum can depend on the
// order of the operands, if there is a NaN or a negative zero.
constexpr bool has_common_result(const Tag& tag) {
  using Kind = record::OperationKind;
  using record::Reduction;
  const bool picks = tag.reduction == Reduction::min || tag.reduction == Reduction::max;
  return (tag.flags & record::format::kUneven) == 0 &&
         (tag.kind == Kind::broadcast || tag.kind == Kind::all_gather ||
          (tag.kind == Kind::all_reduce &&
           !(picks && tag.receive.element >= record::Element::floating)));
}

// The calling thread's next operations reduce this bucket. Returns the one to restore.
const Bucket* enter_bucket(const Bucket* bucket);

// In all of these, `track` is the stream that has the numbers ready, or null for the host's memory.
// `piece` tells the buffers of one operation apart.

// Before the call of a reduction.
void check_input(Future operation, uint32_t piece, Numbers numbers, const cuda::Track* track);

// Once the operation has given its result. Only with `ValueChecks::all`, as are the next two.
void check_result(Future operation, uint32_t piece, Numbers numbers, const cuda::Track* track);

// Notes the string variables of the Python code that has called the operation.
void check_keys(Future operation);

// Before an optimizer changes a model of which each member of the group has a replica.
class ReplicaCheck {
 public:
  ReplicaCheck(const Group& group, uint32_t model, plugin::Caller caller);

  // All members add the same parameters in the same order.
  void add(std::string_view name, Numbers numbers, const cuda::Track* track);

 private:
  record::format::KeptCall call_{};
  uint64_t index_ = 0;
  uint32_t model_;
  uint32_t added_ = 0;
};

}  // namespace ranktrace::collectives::values
