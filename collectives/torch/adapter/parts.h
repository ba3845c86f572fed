// The part of the model that a thread's collectives serve, where torch knows it: DDP's bucket of
// gradients, or the module that FSDP2 names in its labels for the profiler.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <torch/csrc/distributed/c10d/comm.hpp>

#include "collectives/torch/adapter/values.h"

namespace ranktrace::collectives::torch::adapter {

inline c10::DispatchKeySet keys_after_ours(c10::DispatchKeySet keys) {
  return keys &
         c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, c10::DispatchKey::BackendSelect);
}

// A label holds for as long as the object for its `with` block lives, so its end needs no hook.
struct Label {
  c10::weak_intrusive_ptr<c10::ivalue::Object> block;
  record::format::Ref part;
};

inline thread_local std::vector<Label> labels;
inline thread_local record::format::Ref bucket_of_thread = 0;

// The label around a DataLoader's `__next__`. One loader may draw on another.
inline thread_local struct {
  const void* block;
  int64_t start;
} awaited_batch{};

inline record::format::Ref current_part() {
  if (bucket_of_thread != 0) return bucket_of_thread;
  while (!labels.empty() && labels.back().block.expired()) labels.pop_back();
  return labels.empty() ? 0 : labels.back().part;
}

inline OpaquePointer run_comm_hook(void* reducer, void* bucket, RunCommHook real) {
  struct Scope {
    record::format::Ref outer;
    const values::Bucket* outer_layout;
    ~Scope() {
      bucket_of_thread = outer;
      host->enter_bucket(outer_layout);
    }
  };
  const auto& gradients = *static_cast<const c10d::GradBucket*>(bucket);
  const Scope scope{
      std::exchange(bucket_of_thread,
                    host->name_part("gradient bucket " + std::to_string(gradients.getIndex()))),
      host->enter_bucket(bucket_layouts().layout_of(reducer, gradients))};
  return real(reducer, bucket);
}

// "module layers.3" for "FSDP::all_gather (layers.3)". Empty for labels around no collective.
inline std::string part_in(std::string_view label) {
  if (label.rfind("FSDP::all_gather", 0) != 0 && label.rfind("FSDP::post_backward_reduce", 0) != 0)
    return {};
  const size_t start = label.find('(');
  if (start == std::string_view::npos) return "the root module";
  return "module " + std::string(label.substr(start + 1, label.rfind(')') - start - 1));
}

// The kernel of the operator behind torch.profiler.record_function, whose first argument is a
// label.
inline void note_label(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
  const c10::IValue& label = (*stack)[stack->size() - op.schema().arguments().size()];
  const std::string part = label.isString() ? part_in(label.toStringRef()) : std::string();
  if (label.isString() && label.toStringRef().rfind("Optimizer.step#", 0) == 0)
    host->note_optimizer_step();
  const bool wants_batch =
      label.isString() && label.toStringRef().rfind("enumerate(DataLoader)#", 0) == 0;
  op.redispatchBoxed(keys_after_ours(keys), stack);
  if (wants_batch && awaited_batch.block == nullptr)
    awaited_batch = {object_in<void>(stack->back()), common::now()};
  if (part.empty() || !stack->back().isObject()) return;
  current_part();
  labels.push_back({c10::weak_intrusive_ptr(stack->back().toObject()), host->name_part(part)});
}

// The kernel of the operator that ends such a block.
inline void note_end_of_label(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                              c10::Stack* stack) {
  if (awaited_batch.block != nullptr && awaited_batch.block == object_in<void>(stack->back()))
    host->note_batch(std::exchange(awaited_batch, {}).start);
  op.redispatchBoxed(keys_after_ours(keys), stack);
}

}  // namespace ranktrace::collectives::torch::adapter
