// An operator's boxed arguments.
#pragma once

#include <ATen/core/function_schema.h>

#include <torch/csrc/distributed/c10d/Types.hpp>

#include "collectives/torch/adapter/tensors.h"

namespace ranktrace::collectives::torch::adapter {

// A boxed custom class is an object whose one slot holds the C++ pointer.
template <typename Class>
Class* object_in(const c10::IValue& value) {
  const void* held =
      value.isObject() ? value.toObjectRef().getSlot(0).internalToPointer() : nullptr;
  return static_cast<Class*>(const_cast<void*>(held));
}

// As `TagBuilder` wants them.
struct BoxedValues {
  const c10::IValue* values;

  [[nodiscard]] int64_t integer(int position) const { return values[position].toInt(); }

  [[nodiscard]] int reduction(int position) const {
    const auto* reduction = object_in<const c10d::ReduceOp>(values[position]);
    return reduction == nullptr ? kUnknownReduction : reduction->op_;
  }

  [[nodiscard]] bool is_empty_list(int position) const {
    return values[position].isList() && values[position].toListRef().empty();
  }

  template <typename Visit>
  void for_each_tensor(int position, const Visit& visit) const {
    adapter::for_each_tensor(values[position],
                             [&](const at::Tensor& tensor) { visit(facts_of(tensor)); });
  }
};

class Arguments {
 public:
  Arguments(const Schema& schema, const c10::FunctionSchema& signature)
      : builder_(schema), count_(static_cast<int>(signature.arguments().size())) {
    for (int position = 0; position < count_; ++position) {
      const std::string& name = signature.arguments()[position].name();
      builder_.name_argument(position, name);
      if (name == "process_group") group_ = position;
      if (name == "async_op") async_ = position;
    }
  }

  [[nodiscard]] size_t count() const { return count_; }

  [[nodiscard]] const void* process_group(const c10::IValue* values) const {
    return group_ == kAbsent ? nullptr : object_in<void>(values[group_]);
  }

  [[nodiscard]] bool is_synchronous(const c10::IValue* values) const {
    return async_ != kAbsent && values[async_].isBool() && !values[async_].toBool();
  }

  [[nodiscard]] record::format::Tag tag(const c10::IValue* values) const {
    return builder_.tag(BoxedValues{values});
  }

  [[nodiscard]] const c10::IValue* input(const c10::IValue* values) const {
    return builder_.input() < 0 ? nullptr : &values[builder_.input()];
  }

  [[nodiscard]] const c10::IValue* result(const c10::IValue* values) const {
    return builder_.result() < 0 ? nullptr : &values[builder_.result()];
  }

  // Before torch 2.8, an operator does not say.
  [[nodiscard]] bool is_asynchronous(const c10::IValue* values) const {
    return async_ != kAbsent && !is_synchronous(values);
  }

 private:
  static constexpr int kAbsent = -1;

  TagBuilder builder_;
  int count_;
  int group_ = kAbsent;
  int async_ = kAbsent;
};

}  // namespace ranktrace::collectives::torch::adapter
