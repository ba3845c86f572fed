// The types and sizes that must be equal among the calls of one collective. A rank sums them into
// its groups' digests, and the analysis compares those of single calls, so both go by this file.
#pragma once

#include <optional>

#include "common/hash.h"
#include "record/format.h"

namespace ranktrace::record {

// Nothing if the call does not show it, or it may differ.
using Comparable = std::optional<uint64_t>;

constexpr bool is_sized(const format::Buffer& buffer) {
  return buffer.storage != Storage::unused &&
         (buffer.count == 0 || (buffer.count > 0 && buffer.element_size != 0));
}

// Of one of the buffer's equal blocks.
constexpr Comparable bytes_of(const format::Buffer& buffer, int blocks = 1) {
  return is_sized(buffer) && blocks > 0
             ? Comparable(static_cast<uint64_t>(buffer.count) * buffer.element_size / blocks)
             : std::nullopt;
}

// Neither of these holds between the two sides of an intercommunicator.
[[gnu::always_inline]] constexpr Comparable comparable_size(const format::Tag& tag,
                                                            int group_size) {
  if ((tag.flags & format::kUneven) != 0) return std::nullopt;
  switch (tag.kind) {
    case OperationKind::broadcast:
    case OperationKind::reduce:
    case OperationKind::all_reduce:
    case OperationKind::scan:
    case OperationKind::exclusive_scan:
      return bytes_of(is_sized(tag.send) ? tag.send : tag.receive);
    // torch allows blocks of different sizes in these two, so only the whole must agree.
    case OperationKind::all_gather: return bytes_of(tag.receive);
    case OperationKind::reduce_scatter: return bytes_of(tag.send);
    case OperationKind::all_to_all: return bytes_of(tag.receive);
    case OperationKind::gather:
      return is_sized(tag.receive) && group_size > 0 ? bytes_of(tag.receive, group_size)
                                                     : bytes_of(tag.send);
    case OperationKind::scatter:
      return is_sized(tag.send) && group_size > 0 ? bytes_of(tag.send, group_size)
                                                  : bytes_of(tag.receive);
    default: return std::nullopt;
  }
}

// Equal for buffers with the same sequence of elements. Bytes stand for anything, a sign changes no
// message, and a complex number is two real ones.
constexpr Comparable signature_of(const format::Buffer& buffer) {
  if (buffer.signature != 0) return uint64_t{buffer.signature} << 8;
  const bool is_octet = buffer.element == Element::unsigned_integer && buffer.element_size == 1;
  if (buffer.element <= Element::byte || is_octet) return std::nullopt;
  const bool is_complex = buffer.element == Element::complex;
  const Element element = buffer.element <= Element::unsigned_integer ? Element::signed_integer
                          : is_complex                                ? Element::floating
                                                                      : buffer.element;
  return uint64_t{buffer.element_size} << (is_complex ? 7 : 8) | static_cast<uint64_t>(element);
}

// Characters often stand for bytes.
constexpr Comparable comparable_type(const format::Tag& tag, Runtime runtime) {
  const format::Buffer& buffer = tag.send.count > 0 ? tag.send : tag.receive;
  const bool is_neighborly = tag.kind == OperationKind::neighbor_all_gather ||
                             tag.kind == OperationKind::neighbor_all_to_all;
  const bool is_pairwise =
      tag.kind == OperationKind::all_to_all && (tag.flags & format::kUneven) != 0;
  const bool may_mix = runtime == Runtime::mpi &&
                       (is_neighborly || is_pairwise || tag.kind >= OperationKind::file_read);
  if (buffer.count <= 0 || buffer.element_size <= 1 || may_mix) return std::nullopt;
  return signature_of(buffer);
}

// For a group's calls, their omissions and their arguments. Where all members agree, their balances
// add up to 0, so that a group can still be checked once the records have forgotten it.
using Balance = std::array<uint64_t, 3>;

constexpr void add_to(Balance& sum, const Balance& term) {
  for (size_t index = 0; index < sum.size(); ++index) sum[index] += term[index];
}

constexpr Balance balance_of(const format::Group& group) {
  if (group.runtime == Runtime::nccl || group.members == 0 || group.remote_members != 0 ||
      (group.traits & format::kReachesOtherJob) != 0 ||
      group.object == Object::partitioned_messages)
    return {};
  const uint64_t weight = group.own_rank == 0 ? 1 - static_cast<uint64_t>(group.size) : 1;
  return {weight * common::mix(common::mix(group.id, group.collectives), group.digest),
          weight * common::mix(group.id, uint64_t{group.omission_digest}),
          weight * common::mix(group.id, uint64_t{group.argument_digest})};
}

}  // namespace ranktrace::record
