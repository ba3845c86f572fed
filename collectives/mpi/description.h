// Turns an MPI call's arguments into a tag, looking only at those that are significant on this
// rank.
#pragma once

#include "collectives/mpi/communicators.h"
#include "record/mpi_details.h"

namespace ranktrace::collectives::mpi {

// One count for every block, or an array with a count for each.
class Counts {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Counts(int64_t each) : each_(each) {}
  Counts(int each) : each_(each) {}
  Counts(const int* array) : array_(array), width_(sizeof(int)) {}
  Counts(const int64_t* array) : array_(array), width_(sizeof(int64_t)) {}
  // NOLINTEND(google-explicit-constructor)

  [[nodiscard]] bool is_array() const { return width_ != 0; }
  [[nodiscard]] int64_t at(int block) const;

  // Of an array. The total is -1 if a count is garbage.
  struct Sums {
    int64_t total;
    uint32_t weighted;  // See `format::Blocks`.
  };
  [[nodiscard]] Sums sum(int blocks) const;

 private:
  int64_t each_ = 0;
  const void* array_ = nullptr;
  size_t width_ = 0;
};

// Who uses a side.
enum class At { all, root, members, non_root };

// How many blocks a side has.
enum class Per { call, peer, member, source, destination };

struct Side {
  const void* buffer;
  Counts counts;
  Handle type;
  Per per = Per::call;
  At at = At::all;
  const void* types = nullptr;  // The w forms have one for each block.
};

class Description {
 public:
  Description(record::OperationKind kind, const Communicator& communicator)
      : communicator_(communicator) {
    tag_.kind = kind;
  }

  // Name the root before the sides.
  Description& root(int root);
  Description& peer(int rank, int message_tag);
  Description& reduction(Handle operation);
  Description& with(uint8_t flags) {
    tag_.flags |= flags;
    return *this;
  }
  Description& uneven() { return with(record::format::kUneven); }
  template <typename Detail>
  Description& detail(const Detail& detail) {
    record::format::set_detail(tag_, detail);
    return *this;
  }
  Description& send(const Side& side);
  Description& receive(const Side& side);

  // MPI_Reduce_scatter has one array for both sides.
  Description& receive_own_block(const Side& side);

  // Exscan gives rank 0 nothing.
  Description& receive_after_first(const Side& side);

  [[nodiscard]] const Tag& tag() const { return tag_; }
  [[nodiscard]] Group* group() const { return communicator_.group; }

  // Null for a side that is unused or in place, has a derived type, or may have gaps.
  [[nodiscard]] const void* plain_input() const { return plain_buffers_[0]; }
  [[nodiscard]] const void* plain_output() const { return plain_buffers_[1]; }

  // A message to or from MPI_PROC_NULL.
  [[nodiscard]] bool is_void() const { return is_void_; }

 private:
  [[nodiscard]] bool is_significant(At at) const;
  [[nodiscard]] int blocks_of(Per per) const;
  void describe(const Side& side, record::format::Buffer& buffer);
  void describe_blocks(const Side& side, record::format::Buffer& buffer);

  Communicator communicator_;
  Tag tag_;
  std::array<const void*, 2> plain_buffers_{};
  int root_ = 0;
  bool is_void_ = false;
};

}  // namespace ranktrace::collectives::mpi
