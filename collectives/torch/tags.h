// Makes the tag of a `c10d` operator's call. The adapter and the Python fallback both supply only
// raw facts, so that ranks which are traced in different ways agree.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>
#include <utility>

#include "collectives/storage.h"
#include "collectives/torch/schemas.h"
#include "common/hash.h"
#include "common/timing.h"
#include "record/format.h"

namespace ranktrace::collectives::torch {

// What torch says of a dtype. The first that holds counts.
struct TypeFacts {
  bool is_bool = false;
  bool is_bfloat16 = false;
  bool is_complex = false;
  bool is_floating = false;
  bool is_integer = false;
  bool is_signed = false;
};

struct TensorFacts {
  bool is_defined = false;
  bool is_meta = false;
  bool has_storage = false;
  bool has_plain_sizes = false;  // Neither nested nor symbolic. The rest is set only then.
  std::span<const int64_t> sizes;
  std::span<const int64_t> strides;  // As are the next two, only with storage.
  int64_t storage_offset = 0;
  int64_t storage_bytes = 0;
  int64_t count = 0;
  uint32_t element_size = 0;
  TypeFacts type;
};

inline constexpr int kUnknownReduction = -1;

constexpr record::Element element_of(const TypeFacts& type) {
  using record::Element;
  if (type.is_bool) return Element::boolean;
  if (type.is_bfloat16) return Element::brain_floating;
  if (type.is_complex) return Element::complex;
  if (type.is_floating) return Element::floating;
  if (!type.is_integer) return Element::unknown;
  return type.is_signed ? Element::signed_integer : Element::unsigned_integer;
}

// How much of its storage a dense tensor reaches.
constexpr int64_t bytes_spanned(const TensorFacts& tensor) {
  if (tensor.count == 0) return 0;
  int64_t last = tensor.storage_offset;
  for (size_t index = 0; index < std::min(tensor.sizes.size(), tensor.strides.size()); ++index)
    last += (tensor.sizes[index] - 1) * tensor.strides[index];
  return (last + 1) * tensor.element_size;
}

constexpr record::Storage storage_of(const TensorFacts& tensor) {
  using record::Storage;
  if (!tensor.is_defined) return Storage::missing;
  if (tensor.is_meta) return Storage::meta;
  if (!tensor.has_storage) return Storage::sparse;
  if (!tensor.has_plain_sizes) return Storage::present;
  const int64_t needed = bytes_spanned(tensor);
  return classify(needed, tensor.storage_bytes >= needed);
}

constexpr record::Reduction reduction_of(int torch_number) {
  using record::Reduction;
  constexpr std::array kByTorchNumber{
      Reduction::sum, Reduction::average,     Reduction::product,    Reduction::min,
      Reduction::max, Reduction::bitwise_and, Reduction::bitwise_or, Reduction::bitwise_xor};
  if (torch_number < 0) return Reduction::none;
  return torch_number < std::ssize(kByTorchNumber) ? kByTorchNumber[torch_number]
                                                   : Reduction::custom;
}

// Arguments are found by name, since their order and number differ between versions of torch.
// `Values` gives them by position, through `integer`, `reduction`, `is_empty_list` and
// `for_each_tensor`.
class TagBuilder {
 public:
  constexpr TagBuilder() = default;
  constexpr explicit TagBuilder(const Schema& schema)
      : kind_(schema.kind), may_be_uneven_(schema.uneven) {}

  constexpr void name_argument(int position, std::string_view name) {
    if (int* known = position_for(name)) *known = position;
  }

  // The positions of the arguments that hold the input and the result; negative if there are none.
  [[nodiscard]] constexpr int input() const { return in_place_ != kAbsent ? in_place_ : input_; }
  [[nodiscard]] constexpr int result() const { return in_place_ != kAbsent ? in_place_ : output_; }

  template <typename Values>
  [[nodiscard]] record::format::Tag tag(const Values& values) const {
    record::format::Tag tag;
    tag.kind = kind_;
    if (may_be_uneven_ && !splits_evenly(values)) tag.flags |= record::format::kUneven;
    if (kind_ == Kind::receive) tag.peer = record::format::kAnyPeer;
    if (peer_ != kAbsent) tag.peer = static_cast<int32_t>(values.integer(peer_));
    if (message_tag_ != kAbsent)
      tag.message_tag = static_cast<int32_t>(values.integer(message_tag_));
    if (reduction_ != kAbsent) tag.reduction = reduction_of(values.reduction(reduction_));
    if (time_limit_ != kAbsent && is_short(values.integer(time_limit_)))
      tag.flags |= record::format::kMayEndByItself;
    describe_buffers(values, tag);
    return tag;
  }

 private:
  using Kind = record::OperationKind;
  static constexpr int kAbsent = -1;

  // Without a limit of its own, a call has -1.
  static constexpr bool is_short(int64_t milliseconds) {
    return milliseconds > 0 && milliseconds < timing::kUsualTimeLimit / timing::kMillisecond;
  }

  constexpr int* position_for(std::string_view name) {
    if (name == "tensors") return &in_place_;
    if (name == "input_split_sizes") return &input_splits_;
    if (name == "output_split_sizes") return &output_splits_;
    if (name.starts_with("input")) return &input_;
    if (name.starts_with("output")) return &output_;
    if (name == "timeout") return &time_limit_;
    if (name == "reduce_op") return &reduction_;
    if (name == "root_rank" || name == "dst" || name == "src") return &peer_;
    return name == "tag" ? &message_tag_ : nullptr;
  }

  template <typename Values>
  [[nodiscard]] bool splits_evenly(const Values& values) const {
    return input_splits_ != kAbsent && values.is_empty_list(input_splits_) &&
           output_splits_ != kAbsent && values.is_empty_list(output_splits_);
  }

  // With `shaped`, that tag also gets the first tensor's shape, and a digest of every tensor's.
  template <typename Values>
  static record::format::Buffer describe_side(const Values& values, int position,
                                              record::format::Tag* shaped) {
    record::format::Buffer buffer{0, 0, record::Element::unknown, record::Storage::unused, 0};
    uint64_t digest = 0;
    bool is_first = true;
    values.for_each_tensor(position, [&](const TensorFacts& tensor) {
      buffer.storage = combine(buffer.storage, storage_of(tensor));
      if (!tensor.has_plain_sizes) {
        buffer.count = -1;
        return;
      }
      if (buffer.count >= 0) {
        buffer.count += tensor.count;
        buffer.element_size = tensor.element_size;
        buffer.element = element_of(tensor.type);
      }
      if (shaped == nullptr) return;
      digest = common::mix_bytes(digest, tensor.sizes.data(), tensor.sizes.size_bytes());
      if (std::exchange(is_first, false)) set_shape(tensor.sizes, *shaped);
    });
    if (shaped != nullptr) shaped->shape_digest = static_cast<uint32_t>(digest >> 32);
    if (buffer.storage == record::Storage::unused) buffer.count = -1;
    return buffer;
  }

  static void set_shape(std::span<const int64_t> sizes, record::format::Tag& tag) {
    tag.dimensions = static_cast<uint8_t>(sizes.size());
    for (size_t index = 0; index < std::min(sizes.size(), tag.shape.size()); ++index)
      tag.shape[index] = static_cast<uint32_t>(std::min<int64_t>(sizes[index], UINT32_MAX));
  }

  template <typename Values>
  void describe_buffers(const Values& values, record::format::Tag& tag) const {
    if (in_place_ != kAbsent) {
      (kind_ == Kind::send ? tag.send : tag.receive) = describe_side(values, in_place_, &tag);
      if (kind_ != Kind::send && kind_ != Kind::receive)
        tag.send.storage = record::Storage::in_place;
      return;
    }
    if (input_ == kAbsent || output_ == kAbsent) return;
    const bool splits_input = kind_ == Kind::scatter || kind_ == Kind::reduce_scatter;
    tag.send = describe_side(values, input_, splits_input ? nullptr : &tag);
    tag.receive = describe_side(values, output_, splits_input ? &tag : nullptr);
    // Off the root, the gathered side is an empty list or a placeholder.
    if (kind_ == Kind::gather && tag.receive.count <= 0 && tag.send.count != 0)
      tag.receive = record::format::Tag().receive;
  }

  Kind kind_ = Kind::init;
  bool may_be_uneven_ = false;
  int in_place_ = kAbsent;
  int input_ = kAbsent;
  int output_ = kAbsent;
  int input_splits_ = kAbsent;
  int output_splits_ = kAbsent;
  int reduction_ = kAbsent;
  int peer_ = kAbsent;
  int message_tag_ = kAbsent;
  int time_limit_ = kAbsent;
};

}  // namespace ranktrace::collectives::torch
