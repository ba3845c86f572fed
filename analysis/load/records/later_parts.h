// Counts what a later release has written and this one does not know. None of that is damage.
#pragma once

#include <cstdint>

#include "record/vocabulary.h"

namespace ranktrace::analysis {

class LaterParts {
 public:
  void add() { ++count_; }
  [[nodiscard]] uint32_t count() const { return count_; }

  // Counts an unknown word.
  template <typename Word>
  bool knows(Word word) {
    const bool known = record::is_known(word);
    if (!known) add();
    return known;
  }

  template <typename Word>
  Word known_or(Word word, Word neutral) {
    return knows(word) ? word : neutral;
  }

 private:
  uint32_t count_ = 0;
};

}  // namespace ranktrace::analysis
