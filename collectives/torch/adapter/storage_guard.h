// Before a Future on a device completes, it asks each of its tensors for its storage, and a tensor
// without one throws (https://github.com/pytorch/pytorch/issues/133979). The guard gives torch's
// own function only tensors that have storage.
#pragma once

#include <ATen/SparseCsrTensorImpl.h>
#include <ATen/SparseTensorImpl.h>
#include <ATen/core/ivalue.h>
#if __has_include(<torch/headeronly/version.h>)
#include <torch/headeronly/version.h>
#else
#include <torch/csrc/api/include/torch/version.h>
#endif

#include "collectives/torch/host.h"

namespace ranktrace::collectives::torch::adapter {

// ProcessGroupNCCL gives its Future such a tensor, off the root of a scatter or a gather. Its
// successor does not, and is the only NCCL back end from torch 2.16 on.
inline constexpr bool kTorchNeedsStorageGuard =
    TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 16;

// True for the usual values, which are then passed on untouched.
inline bool plainly_has_storage(const c10::IValue& value) {
  if (value.isTensor()) return value.toTensor().has_storage();
  if (!value.isList()) return value.isNone();
  const c10::ArrayRef<c10::IValue> items = value.toListRef();
  return std::all_of(items.begin(), items.end(), plainly_has_storage);
}

// A sparse tensor's memory is that of its parts, which streams must still be told about.
inline void add_with_storage(const at::Tensor& tensor, c10::List<at::Tensor>& tensors) {
  const c10::TensorImpl* impl = tensor.unsafeGetTensorImpl();
  if (tensor.has_storage()) {
    tensors.push_back(tensor);
  } else if (const auto* sparse = dynamic_cast<const at::SparseTensorImpl*>(impl)) {
    add_with_storage(sparse->indices(), tensors);
    add_with_storage(sparse->values(), tensors);
  } else if (const auto* compressed = dynamic_cast<const at::SparseCsrTensorImpl*>(impl)) {
    add_with_storage(compressed->compressed_indices(), tensors);
    add_with_storage(compressed->plain_indices(), tensors);
    add_with_storage(compressed->values(), tensors);
  }
}

inline OpaqueVector guarded_extract_storages(const void* boxed, ExtractStorages real) {
  const auto& value = *static_cast<const c10::IValue*>(boxed);
  if (!kTorchNeedsStorageGuard || plainly_has_storage(value)) return real(boxed);

  c10::List<at::Tensor> tensors;
  if (value.isPyObject()) {
    for (const at::Tensor& tensor : value.toPyObjectHolder()->extractTensors()) {
      add_with_storage(tensor, tensors);
    }
  } else {
    c10::IValue::HashAliasedIValues parts;
    value.getSubValues(parts);
    for (const c10::IValue& part : parts) {
      if (part.isTensor()) add_with_storage(part.toTensor(), tensors);
    }
  }
  const c10::IValue with_storage(std::move(tensors));
  return real(&with_storage);
}

}  // namespace ranktrace::collectives::torch::adapter
