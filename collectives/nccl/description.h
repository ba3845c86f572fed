// Turns an NCCL call's arguments into a tag, by that operation's rules for its buffers.
#pragma once

#include <optional>

#include "collectives/nccl/abi.h"
#include "collectives/operation.h"

namespace ranktrace::collectives::nccl {

using Kind = record::OperationKind;

struct Arguments {
  Kind kind;
  const void* send = nullptr;
  const void* receive = nullptr;
  size_t count = 0;
  int datatype = -1;
  int peer = record::format::kNoPeer;  // Or the root.
  std::optional<int> reduction;
  bool is_one_sided = false;  // The peer makes no matching call.
};

// `group` is null if it is unknown. With `asks_driver`, buffers that are not null are looked up.
Tag describe(const Arguments& arguments, const Group* group, bool asks_driver);

// What the value checks may read. A side has no bytes if they may not.
struct Contents {
  common::Numbers input;
  common::Numbers result;
};

Contents contents_of(const Arguments& arguments, const Tag& tag, const Group* group);

}  // namespace ranktrace::collectives::nccl
