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

int64_t total(const Counts& counts, int blocks) {
  if (!counts.is_array()) return times(counts.at(0), blocks);
  int64_t sum = 0;
  for (int block = 0; block < blocks; ++block) sum = plus(sum, counts.at(block));
  return sum;
}

[[gnu::noinline]] format::Buffer describe_mixed(const Side& side, int blocks) {
  int64_t bytes = 0;
  for (int block = 0; block < blocks; ++block) {
    const int64_t count = side.counts.at(block);
    if (count == 0) continue;
    bytes = plus(bytes, times(count, describe_datatype(abi().read(side.types, block)).size));
  }
  // Byte offsets from a null buffer may well be addresses.
  return {bytes, 1, record::Element::byte, classify(bytes, true), 0};
}

format::Buffer describe_uniform(const Side& side, int blocks) {
  const int64_t count = total(side.counts, blocks);
  const Datatype type = count > 0 ? describe_datatype(side.type) : Datatype{};
  const int64_t bytes = times(count, type.size);
  const bool has_memory = side.buffer != nullptr || bytes <= 0 || has_absolute_addresses(side.type);
  return {count, type.size, type.element, classify(bytes, has_memory), 0};
}

}  // namespace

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
  const int blocks = blocks_of(side.per);
  buffer = side.types != nullptr ? describe_mixed(side, blocks) : describe_uniform(side, blocks);
}

}  // namespace ranktrace::collectives::mpi
