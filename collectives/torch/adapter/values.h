// Hands the numbers in tensors on the CPU to the value checks.
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <torch/csrc/distributed/c10d/comm.hpp>
#include <unordered_map>

#include "collectives/torch/adapter/completion.h"

namespace ranktrace::collectives::torch::adapter {

inline common::NumberFormat format_of(c10::ScalarType type) {
  switch (type) {
    case c10::ScalarType::Double:
    case c10::ScalarType::ComplexDouble: return common::kFloat64;
    case c10::ScalarType::Float:
    case c10::ScalarType::ComplexFloat: return common::kFloat32;
    case c10::ScalarType::Half:
    case c10::ScalarType::ComplexHalf: return common::kFloat16;
    case c10::ScalarType::BFloat16: return common::kBfloat16;
    case c10::ScalarType::Float8_e5m2: return common::kFloat8e5m2;
    case c10::ScalarType::Float8_e4m3fn: return common::kFloat8e4m3;
    default: return {};
  }
}

// Without bytes unless the tensor is a plain one whose elements fill a piece of its storage.
inline common::Numbers numbers_in(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  if (!impl.is_cpu() || !impl.has_storage() || impl.is_nested() || impl.is_python_dispatch() ||
      impl.has_symbolic_sizes_strides() || !impl.is_non_overlapping_and_dense())
    return {};
  const c10::StorageImpl& storage = *impl.unsafe_storage().unsafeGetStorageImpl();
  const uint64_t start = impl.storage_offset() * impl.itemsize();
  const uint64_t bytes = impl.numel() * impl.itemsize();
  const auto* data = static_cast<const char*>(storage.data());
  if (data == nullptr || start + bytes > storage.nbytes()) return {};
  return {data + start, bytes, format_of(tensor.scalar_type())};
}

inline void check_inputs(uint64_t operation, const c10::IValue& tensors) {
  uint32_t piece = 0;
  for_each_tensor(tensors, [&](const at::Tensor& tensor) {
    host->check_input(operation, piece++, numbers_in(tensor));
  });
}

// Whoever waits for gloo's future wakes before its callbacks have run, and may then change the
// result. So the job gets a future that completes after the check.
class CheckedWork : public ForwardingWork {
 public:
  CheckedWork(WorkPointer work, uint64_t operation, std::vector<at::Tensor> results)
      : ForwardingWork(std::move(work)) {
    const auto real = work_->getFuture();
    checked_ = real->createInstance(real->elementType());
    real->addCallback(
        [operation, results = std::move(results), checked = checked_](c10::ivalue::Future& done) {
          if (done.hasError()) return checked->setError(done.exception_ptr());
          for (uint32_t piece = 0; piece < results.size(); ++piece) {
            // The bytes of a tensor with other strides are in another order.
            if (results[piece].is_contiguous())
              host->check_result(operation, piece, numbers_in(results[piece]));
          }
          checked->markCompleted(done.constValue());
        });
  }

  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override { return checked_; }

 private:
  c10::intrusive_ptr<c10::ivalue::Future> checked_;
};

inline void check_results_of(const c10::IValue& boxed, uint64_t operation,
                             std::vector<at::Tensor> results) {
  c10d::Work* work = object_in<c10d::Work>(boxed);
  if (work == nullptr || signal_of(*work) != Signal::future) return;
  replace_work(boxed, c10::make_intrusive<CheckedWork>(WorkPointer::reclaim_copy(work), operation,
                                                       std::move(results)));
}

// The names of the parameters in DDP's buckets.
class BucketLayouts {
 public:
  void name_parameter(const void* tensor, std::string_view name) {
    const std::lock_guard lock(mutex_);
    names_[tensor] = texts_.emplace(name).first->c_str();
    // A new model's reducer may have the address of an old one's.
    known_.clear();
  }

  // DDP makes its buckets anew after the first step, in other memory.
  const values::Bucket* layout_of(const void* reducer, const c10d::GradBucket& bucket) {
    const std::lock_guard lock(mutex_);
    const at::Tensor& buffer = bucket.getBuffer();
    Known& known = known_[{reducer, bucket.getIndex()}];
    if (known.buffer.expired() || known.buffer._unsafe_get_target() != buffer.unsafeGetTensorImpl())
      known = {WeakTensor(buffer.getIntrusivePtr()), make_layout(bucket)};
    return known.layout;
  }

 private:
  using WeakTensor = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
  using Members = std::vector<std::pair<int64_t, const char*>>;

  struct Known {
    WeakTensor buffer{c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>()};
    const values::Bucket* layout = nullptr;
  };

  struct Layout {
    std::vector<values::Bucket::Member> members;
    values::Bucket bucket;
  };

  // Equal layouts are kept once, so that a job may wrap its model any number of times.
  const values::Bucket* make_layout(const c10d::GradBucket& bucket) {
    Members members;
    int64_t end = 0;
    for (const at::Tensor& parameter : bucket.getParameters()) {
      const auto name = names_.find(parameter.unsafeGetTensorImpl());
      members.emplace_back(end += parameter.numel(), name == names_.end() ? "" : name->second);
    }
    const auto [entry, is_new] = layouts_.try_emplace(members);
    Layout& layout = entry->second;
    if (is_new) {
      for (const auto& [member_end, name] : members) layout.members.push_back({member_end, name});
      layout.bucket.members = layout.members;
    }
    return &layout.bucket;
  }

  std::mutex mutex_;
  std::set<std::string> texts_;
  std::unordered_map<const void*, const char*> names_;
  std::map<std::pair<const void*, size_t>, Known> known_;
  std::map<Members, Layout> layouts_;
};

// Never destroyed: the monitor thread may read a layout until the process ends.
inline BucketLayouts& bucket_layouts() {
  static auto* layouts = new BucketLayouts;
  return *layouts;
}

}  // namespace ranktrace::collectives::torch::adapter
