// Describes tensors using only accessors that never throw: `storage()` throws on an undefined or
// sparse tensor, and `sizes()` on a nested one.
#pragma once

#include <ATen/core/ivalue.h>

#include "collectives/torch/tags.h"

namespace ranktrace::collectives::torch::adapter {

inline TypeFacts facts_of(c10::ScalarType type) {
  const bool is_integer = c10::isIntegralType(type, false);
  return {type == c10::ScalarType::Bool,
          type == c10::ScalarType::BFloat16,
          c10::isComplexType(type),
          c10::isFloatingType(type),
          is_integer,
          is_integer && c10::isSignedType(type)};
}

inline TensorFacts facts_of(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  TensorFacts facts{true, tensor.is_meta(), tensor.has_storage(),
                    !tensor.is_nested() && !impl.has_symbolic_sizes_strides()};
  if (!facts.has_plain_sizes) return facts;
  facts.sizes = {impl.sizes().data(), impl.sizes().size()};
  facts.count = impl.numel();
  facts.element_size = static_cast<uint32_t>(impl.itemsize());
  facts.type = facts_of(tensor.scalar_type());
  if (!facts.has_storage) return facts;
  facts.strides = {impl.strides().data(), impl.strides().size()};
  facts.storage_offset = impl.storage_offset();
  facts.storage_bytes = impl.unsafe_storage().sym_nbytes().maybe_as_int().value_or(INT64_MAX);
  return facts;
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

}  // namespace ranktrace::collectives::torch::adapter
