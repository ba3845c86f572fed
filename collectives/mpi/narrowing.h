// Exporting MPI 4's large-count functions makes mpi4py call them even where MPI has none. Such a
// call goes to the int form, as mpi4py's own would have.
#pragma once

#include <cstdlib>
#include <utility>

#include "collectives/mpi/description.h"

namespace ranktrace::collectives::mpi {

class Narrowing {
 public:
  explicit Narrowing(const Description& description)
      : send_blocks_(description.send_blocks()), receive_blocks_(description.receive_blocks()) {}
  Narrowing(const Narrowing&) = delete;
  Narrowing& operator=(const Narrowing&) = delete;
  ~Narrowing() { std::free(arrays_); }

  template <typename Other>
  Other operator()(Other argument) {
    return argument;
  }
  int operator()(int64_t count) {
    fits_ = fits_ && count == static_cast<int>(count);
    return static_cast<int>(count);
  }
  const int* operator()(const WideSend* array) { return narrow(array, send_blocks_); }
  const int* operator()(const WideReceive* array) { return narrow(array, receive_blocks_); }

  [[nodiscard]] bool fits() const { return fits_; }

  // A non-blocking call needs its arrays until it completes.
  void* release_arrays() { return std::exchange(arrays_, nullptr); }

 private:
  template <typename Wide>
  const int* narrow(const Wide* array, int blocks) {
    // Each side has at most two arrays: counts and displacements.
    if (arrays_ == nullptr) {
      arrays_ =
          static_cast<int*>(std::calloc(2 * (send_blocks_ + receive_blocks_) + 1, sizeof(int)));
    }
    fits_ = fits_ && arrays_ != nullptr;
    if (array == nullptr || arrays_ == nullptr) return nullptr;
    int* narrowed = arrays_ + used_;
    used_ += blocks;
    for (int block = 0; block < blocks; ++block) {
      narrowed[block] = (*this)(static_cast<int64_t>(array[block]));
    }
    return narrowed;
  }

  size_t send_blocks_;
  size_t receive_blocks_;
  int* arrays_ = nullptr;
  size_t used_ = 0;
  bool fits_ = true;
};

}  // namespace ranktrace::collectives::mpi
