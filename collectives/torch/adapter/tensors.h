// Describes tensors using only accessors that never throw: `storage()` throws on an undefined or
// sparse tensor, and `sizes()` on a nested one.
#pragma once

#include <ATen/core/ivalue.h>

#include "collectives/storage.h"
#include "common/hash.h"
#include "record/format.h"

namespace ranktrace::collectives::torch::adapter {

inline record::Element element_of(c10::ScalarType type) {
  using record::Element;
  if (type == c10::ScalarType::Bool) return Element::boolean;
  if (type == c10::ScalarType::BFloat16) return Element::brain_floating;
  if (c10::isComplexType(type)) return Element::complex;
  if (c10::isFloatingType(type)) return Element::floating;
  if (!c10::isIntegralType(type, false)) return Element::unknown;
  return c10::isSignedType(type) ? Element::signed_integer : Element::unsigned_integer;
}

// How much of its storage a dense tensor reaches.
inline int64_t bytes_spanned(const c10::TensorImpl& tensor) {
  if (tensor.numel() == 0) return 0;
  int64_t last = tensor.storage_offset();
  for (int64_t dimension = 0; dimension < tensor.dim(); ++dimension) {
    last += (tensor.sizes()[dimension] - 1) * tensor.strides()[dimension];
  }
  return (last + 1) * static_cast<int64_t>(tensor.itemsize());
}

inline bool has_plain_sizes(const at::Tensor& tensor) {
  return tensor.defined() && !tensor.is_nested() &&
         !tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides();
}

inline record::Storage storage_of(const at::Tensor& tensor) {
  using record::Storage;
  if (!tensor.defined()) return Storage::missing;
  if (tensor.is_meta()) return Storage::meta;
  if (!tensor.has_storage()) return Storage::sparse;
  if (!has_plain_sizes(tensor)) return Storage::present;
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  const c10::SymInt size = impl.unsafe_storage().sym_nbytes();
  const int64_t needed = bytes_spanned(impl);
  return classify(needed, size.maybe_as_int().value_or(needed) >= needed);
}

// Calls `visit` on a tensor, or on each one in a list or a list of lists.
template <typename Visit>
void for_each_tensor(const c10::IValue& value, const Visit& visit) {
  if (value.isTensor()) {
    visit(value.toTensor());
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) for_each_tensor(item, visit);
  }
}

inline record::format::Buffer describe_side(const c10::IValue& value) {
  record::format::Buffer buffer{0, 0, record::Element::unknown, record::Storage::unused, 0};
  for_each_tensor(value, [&](const at::Tensor& tensor) {
    buffer.storage = combine(buffer.storage, storage_of(tensor));
    if (!has_plain_sizes(tensor)) buffer.count = -1;
    if (buffer.count < 0) return;
    buffer.count += tensor.numel();
    buffer.element_size = static_cast<uint32_t>(tensor.itemsize());
    buffer.element = element_of(tensor.scalar_type());
  });
  if (buffer.storage == record::Storage::unused) buffer.count = -1;
  return buffer;
}

// The first tensor's shape, and a digest of every tensor's.
inline void describe_shape(const c10::IValue& value, record::format::Tag& tag) {
  uint64_t digest = 0;
  bool is_first = true;
  for_each_tensor(value, [&](const at::Tensor& tensor) {
    if (!has_plain_sizes(tensor)) return;
    const c10::IntArrayRef sizes = tensor.sizes();
    digest = common::mix_bytes(digest, sizes.data(), sizes.size() * sizeof(int64_t));
    if (!std::exchange(is_first, false)) return;
    tag.dimensions = static_cast<uint8_t>(sizes.size());
    for (size_t index = 0; index < std::min(sizes.size(), tag.shape.size()); ++index) {
      tag.shape[index] = static_cast<uint32_t>(std::min<int64_t>(sizes[index], UINT32_MAX));
    }
  });
  tag.shape_digest = static_cast<uint32_t>(digest >> 32);
}

}  // namespace ranktrace::collectives::torch::adapter
