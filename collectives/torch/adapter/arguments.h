// Makes a tag from an operator's boxed arguments. They are found by name, since their order and
// number differ between versions of torch.
#pragma once

#include <ATen/core/function_schema.h>

#include <torch/csrc/distributed/c10d/Types.hpp>

#include "collectives/torch/adapter/tensors.h"
#include "collectives/torch/schemas.h"

namespace ranktrace::collectives::torch::adapter {

// A boxed custom class is an object whose one slot holds the C++ pointer.
template <typename Class>
Class* object_in(const c10::IValue& value) {
  const void* held =
      value.isObject() ? value.toObjectRef().getSlot(0).internalToPointer() : nullptr;
  return static_cast<Class*>(const_cast<void*>(held));
}

class Arguments {
 public:
  Arguments(const Schema& schema, const c10::FunctionSchema& signature)
      : schema_(schema), count_(signature.arguments().size()) {
    for (size_t index = 0; index < count_; ++index) {
      if (int* position = position_for(signature.arguments()[index].name())) {
        *position = static_cast<int>(index);
      }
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
    record::format::Tag tag;
    tag.kind = schema_.kind;
    if (schema_.uneven && !splits_evenly(values)) tag.flags |= record::format::kUneven;
    if (tag.kind == Kind::receive) tag.peer = record::format::kAnyPeer;
    if (peer_ != kAbsent) tag.peer = static_cast<int32_t>(values[peer_].toInt());
    if (message_tag_ != kAbsent)
      tag.message_tag = static_cast<int32_t>(values[message_tag_].toInt());
    if (reduction_ != kAbsent) tag.reduction = reduction_in(values[reduction_]);
    describe_buffers(values, tag);
    return tag;
  }

 private:
  using Kind = record::OperationKind;
  static constexpr int kAbsent = -1;

  int* position_for(std::string_view name) {
    if (name == "tensors") return &in_place_;
    if (name.starts_with("input") && !name.ends_with("sizes")) return &input_;
    if (name.starts_with("output") && !name.ends_with("sizes")) return &output_;
    if (name == "input_split_sizes") return &input_splits_;
    if (name == "output_split_sizes") return &output_splits_;
    if (name == "process_group") return &group_;
    if (name == "async_op") return &async_;
    if (name == "reduce_op") return &reduction_;
    if (name == "root_rank" || name == "dst" || name == "src") return &peer_;
    return name == "tag" ? &message_tag_ : nullptr;
  }

  [[nodiscard]] bool splits_evenly(const c10::IValue* values) const {
    const auto is_empty = [&](int position) {
      return position != kAbsent && values[position].isList() &&
             values[position].toListRef().empty();
    };
    return is_empty(input_splits_) && is_empty(output_splits_);
  }

  static record::Reduction reduction_in(const c10::IValue& value) {
    using record::Reduction;
    constexpr std::array kByTorchNumber{
        Reduction::sum, Reduction::average,     Reduction::product,    Reduction::min,
        Reduction::max, Reduction::bitwise_and, Reduction::bitwise_or, Reduction::bitwise_xor};
    const auto* reduction = object_in<const c10d::ReduceOp>(value);
    const bool is_plain = reduction != nullptr && reduction->op_ < kByTorchNumber.size();
    return is_plain ? kByTorchNumber[reduction->op_] : Reduction::custom;
  }

  void describe_buffers(const c10::IValue* values, record::format::Tag& tag) const {
    if (in_place_ != kAbsent) {
      (tag.kind == Kind::send ? tag.send : tag.receive) = describe_side(values[in_place_]);
      if (tag.kind != Kind::send && tag.kind != Kind::receive) {
        tag.send.storage = record::Storage::in_place;
      }
      return describe_shape(values[in_place_], tag);
    }
    if (input_ == kAbsent || output_ == kAbsent) return;
    tag.send = describe_side(values[input_]);
    tag.receive = describe_side(values[output_]);
    // Off the root, the gathered side is an empty list or a placeholder.
    if (tag.kind == Kind::gather && tag.receive.count <= 0 && tag.send.count != 0) {
      tag.receive = record::format::Tag().receive;
    }
    const bool splits_input = tag.kind == Kind::scatter || tag.kind == Kind::reduce_scatter;
    describe_shape(values[splits_input ? output_ : input_], tag);
  }

  Schema schema_;
  size_t count_;
  int in_place_ = kAbsent;
  int input_ = kAbsent;
  int output_ = kAbsent;
  int input_splits_ = kAbsent;
  int output_splits_ = kAbsent;
  int group_ = kAbsent;
  int async_ = kAbsent;
  int reduction_ = kAbsent;
  int peer_ = kAbsent;
  int message_tag_ = kAbsent;
};

}  // namespace ranktrace::collectives::torch::adapter
