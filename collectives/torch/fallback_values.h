// An operator's arguments as the Python fallback passes them, for `TagBuilder`. The stub file of
// the native module gives their types.
#pragma once

#include "collectives/torch/tags.h"
#include "plugin/python/api.h"

namespace ranktrace::collectives::torch {

class FallbackValues {
 public:
  using Object = plugin::python::Object;

  explicit FallbackValues(Object* values) : values_(values) {}

  [[nodiscard]] int64_t integer(int position) const { return api().as_long(at(position)); }
  [[nodiscard]] int reduction(int position) const { return static_cast<int>(integer(position)); }
  [[nodiscard]] bool is_empty_list(int position) const {
    return api().tuple_size(at(position)) == 0;
  }

  template <typename Visit>
  void for_each_tensor(int position, const Visit& visit) const {
    for (ssize_t index = 0; index < api().tuple_size(at(position)); ++index) {
      Dimensions sizes;
      Dimensions strides;
      visit(facts_in(api().tuple_item(at(position), index), sizes, strides));
    }
  }

 private:
  using Dimensions = std::array<int64_t, 64>;  // Most of torch's operators take no more.

  static const plugin::python::Api& api() { return *plugin::python::api(); }
  [[nodiscard]] Object* at(int position) const { return api().tuple_item(values_, position); }

  static std::span<const int64_t> numbers_in(Object* tuple, Dimensions& room) {
    const ssize_t count = std::clamp<ssize_t>(api().tuple_size(tuple), 0, std::ssize(room));
    for (ssize_t index = 0; index < count; ++index)
      room[index] = api().as_long(api().tuple_item(tuple, index));
    return {room.data(), static_cast<size_t>(count)};
  }

  static TensorFacts facts_in(Object* tuple, Dimensions& sizes, Dimensions& strides) {
    if (api().tuple_size(tuple) == 0) return {};
    TensorFacts facts{.is_defined = true};
    TypeFacts& type = facts.type;
    Object* size_tuple = nullptr;
    Object* stride_tuple = nullptr;
    if (api().parse(tuple, "bb|OLI(bbbbbb)OLL", &facts.is_meta, &facts.has_storage, &size_tuple,
                    &facts.count, &facts.element_size, &type.is_bool, &type.is_bfloat16,
                    &type.is_complex, &type.is_floating, &type.is_integer, &type.is_signed,
                    &stride_tuple, &facts.storage_offset, &facts.storage_bytes) == 0)
      return facts;
    facts.has_plain_sizes = size_tuple != nullptr;
    if (size_tuple != nullptr) facts.sizes = numbers_in(size_tuple, sizes);
    if (stride_tuple != nullptr) facts.strides = numbers_in(stride_tuple, strides);
    return facts;
  }

  Object* values_;
};

}  // namespace ranktrace::collectives::torch
