// The ring of recent launches. Those not known to have finished may have caused a sticky error.
#pragma once

#include <optional>

#include "cuda/abi.h"
#include "plugin/stacks/call_site.h"

namespace ranktrace::cuda {

// Equal for all handles of one stream. With `per_thread`, handle 0 means the thread's own stream.
uint64_t stream_key(Stream stream, bool per_thread);

struct Launch {
  record::LaunchKind kind;
  uint64_t stream;
  const void* host_function = nullptr;
  const char* kernel_name = nullptr;
};

// For a launch that CUDA has accepted.
void note_launch(const Launch& launch, const plugin::Caller& caller);

uint64_t launch_count();

// The first `count` launches have finished on that stream, or else in the thread's whole context.
void note_finished(uint64_t count, std::optional<uint64_t> stream);

}  // namespace ranktrace::cuda
