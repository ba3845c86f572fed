// What the plugin offers its torch adapter. Both are built from one source, so this may change.
#pragma once

#include <cstdint>

#include "record/format.h"

namespace ranktrace::collectives::torch {

// libstdc++'s std::vector, which the plugin only passes on.
struct OpaqueVector {
  void* begin;
  void* end;
  void* capacity;
};

using ExtractStorages = OpaqueVector (*)(const void* value);

struct Host {
  // Returns the operation's number, or 0 if nothing is recorded. `name` must live for ever.
  uint64_t (*begin)(const char* name, const void* process_group, const record::format::Tag& tag);

  // Makes this thread's next operations children of that one. Returns the one to restore.
  uint64_t (*enclose_in)(uint64_t operation);

  void (*advance)(uint64_t operation, record::State state);

  // A wait on this Work is one for that operation.
  void (*note_work)(const void* work, uint64_t operation);
};

struct Adapter {
  // Stands in for Future::extractStorages, which it gets as `real`.
  OpaqueVector (*extract_storages)(const void* value, ExtractStorages real);

  // Stands in for torch's symbolizing stack fetcher.
  void (*set_lazy_fetcher)();
};

// Returns null if the adapter cannot serve this torch.
using StartAdapter = const Adapter* (*)(const Host* host);
inline constexpr const char* kStartAdapter = "ranktrace_start_torch_adapter";

}  // namespace ranktrace::collectives::torch
