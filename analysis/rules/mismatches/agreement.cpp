#include "analysis/rules/mismatches/agreement.h"

#include "common/hash.h"

namespace ranktrace::analysis {
namespace {

using format::Buffer;
using Value = std::optional<uint64_t>;

Value either(Value first, Value second) { return first ? first : second; }

const Buffer& typed_side(const format::Tag& tag) {
  return tag.send.count > 0 ? tag.send : tag.receive;
}

Value kind_of(const Operation& operation, const Group& /*group*/) {
  // MPI has many ways to make a communicator, and all members must take the same.
  const bool by_name = operation.tag.kind == OperationKind::create_group ||
                       operation.tag.kind == OperationKind::configure;
  return common::mix_text(static_cast<uint64_t>(operation.tag.kind), by_name ? operation.name : "");
}

Value root_of(const Operation& operation, const Group& /*group*/) {
  return operation.tag.peer == format::kNoPeer ? std::nullopt : Value(operation.tag.peer);
}

Value reduction_of(const Operation& operation, const Group& /*group*/) {
  const record::Reduction reduction = operation.tag.reduction;
  const bool is_plain =
      reduction != record::Reduction::none && reduction != record::Reduction::custom;
  return is_plain ? Value(static_cast<uint64_t>(reduction)) : std::nullopt;
}

Value size_of(const Operation& operation, const Group& group) {
  const format::Tag& tag = operation.tag;
  if ((tag.flags & format::kUneven) != 0 || !group.remote_members.runs.empty()) return std::nullopt;
  switch (tag.kind) {
    case OperationKind::broadcast:
    case OperationKind::reduce:
    case OperationKind::all_reduce:
    case OperationKind::scan:
    case OperationKind::exclusive_scan: return either(bytes_of(tag.send), bytes_of(tag.receive));
    // torch allows blocks of different sizes in these two, so only the whole must agree.
    case OperationKind::all_gather: return bytes_of(tag.receive);
    case OperationKind::reduce_scatter: return bytes_of(tag.send);
    case OperationKind::all_to_all: return bytes_of(tag.receive);
    case OperationKind::gather:
      return either(bytes_of(tag.receive, group.size), bytes_of(tag.send));
    case OperationKind::scatter:
      return either(bytes_of(tag.send, group.size), bytes_of(tag.receive));
    default: return std::nullopt;
  }
}

// MPI sends the block that its send side describes, whatever the receive side says.
Value block_of(const Operation& operation, const Group& group) {
  const bool has_even_blocks = operation.runtime == Runtime::mpi && size_of(operation, group) &&
                               (operation.tag.kind == OperationKind::all_gather ||
                                operation.tag.kind == OperationKind::all_to_all);
  return has_even_blocks ? bytes_of(operation.tag.send) : std::nullopt;
}

// Bytes stand for anything, and a sign changes no message.
Value type_of(const Operation& operation, const Group& /*group*/) {
  const Buffer& buffer = typed_side(operation.tag);
  const bool is_neighborly = operation.tag.kind == OperationKind::neighbor_all_gather ||
                             operation.tag.kind == OperationKind::neighbor_all_to_all;
  const bool may_mix = operation.runtime == Runtime::mpi &&
                       (is_neighborly || (operation.tag.flags & format::kUneven) != 0);
  if (buffer.count <= 0 || buffer.element <= Element::byte || buffer.element_size <= 1 || may_mix)
    return std::nullopt;
  const bool is_whole = buffer.element <= Element::unsigned_integer;
  return common::mix(static_cast<uint64_t>(is_whole ? Element::signed_integer : buffer.element),
                     buffer.element_size);
}

// A flat view of a tensor is the same tensor, and a transposed shape is not.
Value shape_of(const Operation& operation, const Group& group) {
  const format::Tag& tag = operation.tag;
  if (!size_of(operation, group) || tag.dimensions > tag.shape.size()) return std::nullopt;
  if ((tag.kind == OperationKind::all_gather && tag.send.count * group.size != tag.receive.count) ||
      (tag.kind == OperationKind::reduce_scatter &&
       tag.receive.count * group.size != tag.send.count))
    return std::nullopt;
  uint64_t digest = 0;
  int dimensions = 0;
  for (const uint32_t size : tag.known_shape()) {
    if (size == 0) return std::nullopt;
    if (size != 1) digest = common::mix(digest + ++dimensions, size);
  }
  return dimensions < 2 ? std::nullopt : Value(digest);
}

Value members_of(const Operation& operation, const Group& /*group*/) {
  const bool names_them =
      operation.tag.kind == OperationKind::new_group && operation.tag.send.count > 0;
  return names_them ? Value(operation.tag.shape_digest) : std::nullopt;
}

constexpr std::array kComparisons{
    Comparison{Attribute::operation, kind_of},      Comparison{Attribute::root, root_of},
    Comparison{Attribute::reduction, reduction_of}, Comparison{Attribute::type, type_of},
    Comparison{Attribute::size, size_of},           Comparison{Attribute::size, block_of},
    Comparison{Attribute::shape, shape_of},         Comparison{Attribute::members, members_of}};

}  // namespace

Value bytes_of(const Buffer& buffer, int blocks) {
  const bool is_sized = buffer.storage != record::Storage::unused &&
                        (buffer.count == 0 || (buffer.count > 0 && buffer.element_size != 0));
  return is_sized && blocks > 0
             ? Value(static_cast<uint64_t>(buffer.count) * buffer.element_size / blocks)
             : std::nullopt;
}

std::span<const Comparison> comparisons() { return kComparisons; }

std::optional<Totals> uneven_totals(std::span<const Call> calls, const Group& group) {
  const OperationKind kind = calls.front().operation->tag.kind;
  if ((kind != OperationKind::gather && kind != OperationKind::scatter &&
       kind != OperationKind::all_to_all) ||
      calls.size() != static_cast<size_t>(group.size) || !group.remote_members.runs.empty())
    return std::nullopt;
  Totals totals;
  for (const Call& call : calls) {
    const format::Tag& tag = call.operation->tag;
    for (const auto& [buffer, total] :
         {std::pair{tag.send, &totals.sent}, {tag.receive, &totals.room}}) {
      const Value bytes = buffer.storage == record::Storage::unused ? Value(0) : bytes_of(buffer);
      if (!bytes || (tag.flags & format::kUneven) == 0) return std::nullopt;
      *total += *bytes;
    }
  }
  return totals;
}

}  // namespace ranktrace::analysis
