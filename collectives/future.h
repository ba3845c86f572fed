// The completion of a recorded operation. It holds a number and no buffer, so completing it cannot
// throw or touch storage, present or not. Any thread may use it, at any later time.
#pragma once

#include <cstdint>

#include "record/vocabulary.h"

namespace ranktrace::collectives {

class Future {
 public:
  constexpr Future() = default;
  explicit constexpr Future(uint64_t number) : number_(number) {}

  // 0 for an operation that was not recorded.
  [[nodiscard]] uint64_t number() const { return number_; }

  // States only move forward: work may complete before its call has returned.
  void advance(record::State state) const noexcept;

  void finish(bool succeeded) const noexcept {
    advance(succeeded ? record::State::completed : record::State::failed);
  }

 private:
  uint64_t number_ = 0;
};

}  // namespace ranktrace::collectives
