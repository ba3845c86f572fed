// Which parameters have their gradients in one of DDP's buckets.
#pragma once

#include <cstdint>
#include <span>

namespace ranktrace::collectives::values {

// It never changes or goes, since a GPU's check may end at any later time.
struct Bucket {
  struct Member {
    int64_t end;       // In elements.
    const char* name;  // Empty if it is unknown.
  };

  std::span<const Member> members;
};

}  // namespace ranktrace::collectives::values
