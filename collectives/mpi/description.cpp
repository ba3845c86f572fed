#include "collectives/mpi/description.h"

#include "collectives/mpi/datatypes.h"
#include "collectives/storage.h"

namespace ranktrace::collectives::mpi {

using record::Storage;
namespace format = record::format;

namespace {

// Counts may be garbage in a wrong call, which is MPI's to refuse.
int64_t times(int64_t left, int64_t right) {
  int64_t product = 0;
  return left < 0 || __builtin_mul_overflow(left, right, &product) ? -1 : product;
}

int64_t plus(int64_t left, int64_t right) {
  int64_t sum = 0;
  return left < 0 || right < 0 || __builtin_add_overflow(left, right, &sum) ? -1 : sum;
}

template <typename Count>
Counts::Sums sum_of(const Count* counts, int blocks) {
  constexpr uint64_t kImplausible = ~uint64_t{0} << 38;  // No sum of smaller ones overflows.
  uint64_t total = 0;
  uint64_t bits = 0;
  uint32_t weighted = 0;
  for (int block = 0; block < blocks; ++block) {
    const auto count = static_cast<uint64_t>(counts[block]);
    total += count;
    bits |= count;
    weighted += static_cast<uint32_t>(count) * format::weight_of(block);
  }
  return {(bits & kImplausible) != 0 ? -1 : static_cast<int64_t>(total), weighted};
}

// `count` is of the side's own type, which is looked up only if there is any.
[[gnu::always_inline]] inline format::Buffer buffer_of(const Side& side, int64_t count,
                                                       const Datatype& type) {
  const int64_t elements = type.elements == 1 ? count : times(count, type.elements);
  const int64_t bytes = times(elements, type.size);
  const bool has_memory = side.buffer != nullptr || bytes <= 0 || has_absolute_addresses(side.type);
  return {elements, type.size, type.element, classify(bytes, has_memory), type.signature};
}

}  // namespace

Counts::Sums Counts::sum(int blocks) const {
  if (array_ == nullptr) return {blocks == 0 ? 0 : -1, 0};
  return width_ == sizeof(int) ? sum_of(static_cast<const int*>(array_), blocks)
                               : sum_of(static_cast<const int64_t*>(array_), blocks);
}

int64_t Counts::at(int block) const {
  if (!is_array()) return each_;
  if (array_ == nullptr) return -1;
  return width_ == sizeof(int) ? static_cast<const int*>(array_)[block]
                               : static_cast<const int64_t*>(array_)[block];
}

Description& Description::root(int root) {
  root_ = root;
  // The two sides of an intercommunicator name their root differently.
  if (!communicator_.is_inter()) tag_.peer = root;
  return *this;
}

Description& Description::peer(int rank, int message_tag) {
  is_void_ = rank == abi().proc_null;
  tag_.peer = rank == abi().any_source ? format::kAnyPeer : std::max(rank, format::kNoPeer);
  tag_.message_tag = message_tag;
  return *this;
}

Description& Description::reduction(Handle operation) {
  tag_.reduction = abi().reduction_of(operation);
  return *this;
}

Description& Description::send(const Side& side) {
  describe(side, tag_.send);
  return *this;
}

Description& Description::receive(const Side& side) {
  describe(side, tag_.receive);
  return *this;
}

Description& Description::receive_own_block(const Side& side) {
  if (communicator_.size > 0) receive({side.buffer, side.counts.at(communicator_.rank), side.type});
  return *this;
}

Description& Description::receive_after_first(const Side& side) {
  return communicator_.rank == 0 ? *this : receive(side);
}

inline bool Description::is_significant(At at) const {
  if (communicator_.size == 0 || is_void_) return false;
  const bool inter = communicator_.is_inter();
  const bool is_root = root_ == (inter ? abi().root : communicator_.rank);
  const bool is_member = !inter || (root_ != abi().root && root_ != abi().proc_null);
  switch (at) {
    case At::root: return is_root;
    case At::members: return is_member;
    case At::non_root: return is_member && !is_root;
    case At::all: break;
  }
  return true;
}

inline int Description::blocks_of(Per per) const {
  switch (per) {
    case Per::peer: return communicator_.peers();
    case Per::member: return communicator_.size;
    case Per::source: return communicator_.sources;
    case Per::destination: return communicator_.destinations;
    case Per::call: break;
  }
  return 1;
}

void Description::describe(const Side& side, format::Buffer& buffer) {
  if (!is_significant(side.at)) return;
  if (reinterpret_cast<intptr_t>(side.buffer) == abi().in_place) {
    buffer.storage = Storage::in_place;
    return;
  }
  if (side.counts.is_array()) return describe_blocks(side, buffer);
  const int64_t count = times(side.counts.at(0), blocks_of(side.per));
  const Datatype type = count > 0 ? describe_datatype(side.type) : Datatype{};
  buffer = buffer_of(side, count, type);
  if (!type.is_derived) plain_buffers_[&buffer == &tag_.send ? 0 : 1] = side.buffer;
}

[[gnu::noinline]] void Description::describe_blocks(const Side& side, format::Buffer& buffer) {
  const int blocks = blocks_of(side.per);
  uint32_t digest = 0;
  int64_t own_bytes = 0;
  if (side.types == nullptr) {
    const auto [count, weighted] = side.counts.sum(blocks);
    const Datatype type = count > 0 ? describe_datatype(side.type) : Datatype{};
    buffer = buffer_of(side, count, type);
    digest = weighted * static_cast<uint32_t>(type.bytes());
    // Its blocks follow each other.
    if (tag_.kind == record::OperationKind::reduce_scatter && !type.is_derived)
      plain_buffers_[0] = side.buffer;
    if (communicator_.rank < blocks)
      own_bytes = times(side.counts.at(communicator_.rank), type.bytes());
  } else {
    int64_t total = 0;
    for (int block = 0; block < blocks; ++block) {
      const int64_t count = side.counts.at(block);
      if (count == 0) continue;
      const int64_t bytes = times(count, describe_datatype(abi().read(side.types, block)).bytes());
      total = plus(total, bytes);
      digest += static_cast<uint32_t>(bytes) * format::weight_of(block);
      if (block == communicator_.rank) own_bytes = bytes;
    }
    // Byte offsets from a null buffer may well be addresses.
    buffer = {total, 1, record::Element::byte, classify(total, true), 0};
  }
  auto known = format::detail_of<format::Blocks>(tag_).value_or(format::Blocks{});
  (&buffer == &tag_.send ? known.send_digest : known.receive_digest) = digest;
  known.own_bytes = static_cast<uint32_t>(std::min<uint64_t>(own_bytes, UINT32_MAX));
  detail(known);
}

}  // namespace ranktrace::collectives::mpi
