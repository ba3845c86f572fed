// What an entry's name and tensors say about its call.
#pragma once

#include "analysis/load/flight/contents.h"

namespace ranktrace::analysis::flight {

// "nccl:send 1->2" has the backend "nccl", the operation "send" and the peer 2.
struct CallName {
  explicit CallName(std::string_view whole = {});

  std::string_view backend;
  std::string_view operation;
  int peer = record::format::kNoPeer;
  size_t known = 0;  // Its row in the table of operations.

  [[nodiscard]] bool is_on_host() const { return backend == "gloo"; }
  [[nodiscard]] bool is_message() const;

  // NCCL's batch is an entry for each call in it, and then this one, which alone has a state.
  [[nodiscard]] bool ends_batch() const;
};

// It has only those sizes that every version of torch records in full.
record::format::Tag tag_of(const CallName& name, const Entry& entry);

}  // namespace ranktrace::analysis::flight
