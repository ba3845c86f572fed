#include "analysis/load/flight/calls.h"

#include <algorithm>

#include "common/text.h"

namespace ranktrace::analysis::flight {
namespace {

using Kind = record::OperationKind;

enum Trait : uint8_t {
  kSends = 1U << 0,     // Its inputs are what it sends.
  kReceives = 1U << 1,  // Its outputs are what it receives.
  kBoth = kSends | kReceives,
  kUneven = 1U << 2,
  kEndsBatch = 1U << 3,
};

struct Known {
  std::string_view name;
  Kind kind;
  uint8_t traits;
};

// An unknown collective comes first: it counts as one in which nothing need agree.
constexpr auto kOperations = std::to_array<Known>({
    {"", Kind::all_to_all, kUneven},
    {"all_reduce", Kind::all_reduce, kBoth},
    {"allreduce_coalesced", Kind::all_reduce, kBoth},
    {"sparse_all_reduce", Kind::all_reduce, 0},
    {"barrier", Kind::barrier, 0},
    {"all_reduce_barrier", Kind::barrier, 0},
    {"broadcast", Kind::broadcast, kBoth},
    {"_broadcast_oop", Kind::broadcast, 0},
    {"reduce", Kind::reduce, kSends},
    {"_reduce_oop", Kind::reduce, 0},
    {"all_gather", Kind::all_gather, kBoth},
    {"_all_gather_base", Kind::all_gather, kBoth},
    {"all_gather_single", Kind::all_gather, kBoth},
    {"allgather_coalesced", Kind::all_gather, kBoth},
    {"all_gather_into_tensor_coalesced", Kind::all_gather, kBoth},
    {"all_gather_v", Kind::all_gather, kUneven},
    {"reduce_scatter", Kind::reduce_scatter, kBoth},
    {"_reduce_scatter_base", Kind::reduce_scatter, kBoth},
    {"reduce_scatter_single", Kind::reduce_scatter, kBoth},
    {"reduce_scatter_tensor_coalesced", Kind::reduce_scatter, kBoth},
    {"reduce_scatter_v", Kind::reduce_scatter, kUneven},
    {"gather", Kind::gather, kSends},
    {"scatter", Kind::scatter, kReceives},
    {"all_to_all", Kind::all_to_all, kUneven},  // NCCL's may show only the first of its tensors.
    {"all_to_all_single", Kind::all_to_all, kBoth | kUneven},
    {"send", Kind::send, kSends},
    {"recv", Kind::receive, kReceives},
    {"coalesced", Kind::all_to_all, kUneven | kEndsBatch},
    {"ALLGATHER_coalesced", Kind::all_gather, kUneven | kEndsBatch},
    {"REDUCE_SCATTER_coalesced", Kind::reduce_scatter, kUneven | kEndsBatch},
});

struct ElementType {
  std::string_view name;
  Element element;
  uint32_t size;
};

constexpr auto kElementTypes = std::to_array<ElementType>({
    {"Float", Element::floating, 4},
    {"BFloat16", Element::brain_floating, 2},
    {"Half", Element::floating, 2},
    {"Double", Element::floating, 8},
    {"Long", Element::signed_integer, 8},
    {"Int", Element::signed_integer, 4},
    {"Short", Element::signed_integer, 2},
    {"Char", Element::signed_integer, 1},
    {"Byte", Element::unsigned_integer, 1},
    {"UInt16", Element::unsigned_integer, 2},
    {"UInt32", Element::unsigned_integer, 4},
    {"UInt64", Element::unsigned_integer, 8},
    {"Bool", Element::boolean, 1},
    {"ComplexHalf", Element::complex, 4},
    {"ComplexFloat", Element::complex, 8},
    {"ComplexDouble", Element::complex, 16},
    {"Float8_e4m3fn", Element::floating, 1},
    {"Float8_e4m3fnuz", Element::floating, 1},
    {"Float8_e5m2", Element::floating, 1},
    {"Float8_e5m2fnuz", Element::floating, 1},
});

format::Buffer buffer_of(const Tensors& tensors) {
  format::Buffer buffer{tensors.elements, 0, Element::unknown, record::Storage::present, 0};
  if (tensors.elements == 0) buffer.storage = record::Storage::empty;
  const auto* type = std::find_if(kElementTypes.begin(), kElementTypes.end(),
                                  [&](const auto& each) { return each.name == tensors.type; });
  if (type != kElementTypes.end()) {
    buffer.element = type->element;
    buffer.element_size = type->size;
  }
  return buffer;
}

}  // namespace

CallName::CallName(std::string_view whole) {
  const size_t colon = whole.rfind(':');
  if (colon != std::string_view::npos) backend = whole.substr(0, colon);
  std::string_view rest = whole.substr(colon + 1);
  operation = common::take_field(rest, ' ');
  known = std::find_if(kOperations.begin(), kOperations.end(),
                       [&](const Known& each) { return each.name == operation; }) -
          kOperations.begin();
  known %= kOperations.size();
  if (!is_message()) return;
  const auto number = common::parse_unsigned(rest.substr(rest.find_last_of("->") + 1));
  if (number && *number < format::kMaxRanks) peer = static_cast<int>(*number);
  if (rest.ends_with('?')) peer = format::kAnyPeer;
}

bool CallName::is_message() const {
  return kOperations[known].kind == Kind::send || kOperations[known].kind == Kind::receive;
}

bool CallName::ends_batch() const { return (kOperations[known].traits & kEndsBatch) != 0; }

format::Tag tag_of(const CallName& name, const Entry& entry) {
  const Known& known = kOperations[name.known];
  // NCCL's scatter may have its two sides the wrong way round.
  const uint8_t traits = known.kind == Kind::scatter && !name.is_on_host() ? 0 : known.traits;
  format::Tag tag{.peer = name.peer, .kind = known.kind};
  if (!name.is_on_host()) tag.flags |= format::kNonBlocking;
  if ((traits & kUneven) != 0) tag.flags |= format::kUneven;
  if ((traits & kSends) != 0) tag.send = buffer_of(entry.inputs);
  if ((traits & kReceives) != 0) tag.receive = buffer_of(entry.outputs);
  if ((traits & kBoth) == 0) return tag;
  const bool is_block_sent = (traits & kSends) != 0 && known.kind != Kind::reduce_scatter;
  const Tensors& block = is_block_sent ? entry.inputs : entry.outputs;
  tag.shape = block.shape;
  tag.dimensions = block.dimensions;
  return tag;
}

}  // namespace ranktrace::analysis::flight
