// The ranks of a job have the same stacks, so one decoded copy serves them all.
#pragma once

#include <unordered_map>

#include "analysis/model/record.h"

namespace ranktrace::analysis {

class StackPool {
 public:
  // A small number, equal for equal bytes, and never 0.
  uint32_t number_of(std::string_view bytes) {
    if (const auto found = numbers_.find(bytes); found != numbers_.end()) return found->second;
    return numbers_.emplace(bytes, numbers_.size() + 1).first->second;
  }

  // `content` is the stack's entry, with such numbers in place of its references.
  std::shared_ptr<const Stack>& stack_with(std::string_view content) {
    return stacks_[number_of(content)];
  }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::unordered_map<std::string, uint32_t, Hash, std::equal_to<>> numbers_;
  std::unordered_map<uint32_t, std::shared_ptr<const Stack>> stacks_;
};

}  // namespace ranktrace::analysis
