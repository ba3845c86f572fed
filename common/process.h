// What /proc says about a process. A signal handler may call everything here.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "common/text.h"

namespace ranktrace::common {

struct ProcessStatus {
  Text<32> name;
  pid_t parent = 0;
  uint64_t start_ticks = 0;  // With the pid, this names one process for a whole boot.
  bool dying = false;        // Exiting, or already sent SIGKILL.
  bool dead = false;
  bool stopped = false;  // By a signal or a debugger.
  bool asleep = false;
  uint64_t blocked_signals = 0;  // Bit 0 is signal 1.
  uint64_t caught_signals = 0;
  int threads = 0;
};

std::optional<ProcessStatus> process_status(pid_t pid);

// From the text of its `stat` file.
std::optional<ProcessStatus> parse_process_status(std::string_view line);

inline constexpr const char* kMonitorThreadName = "ranktrace";

// Whether SIGTERM, SIGINT or SIGHUP may have been sent to the process, and its handler has yet to
// run.
bool may_have_unanswered_stop(pid_t pid);

struct BlockedPlace {
  uint64_t program_counter;
  uint64_t stack_pointer;
};

// From the text of a thread's `syscall` file. Nothing if the thread is running.
std::optional<BlockedPlace> parse_blocked_place(std::string_view line);

// From the same text, for a thread of this process: whether only another of its threads, or a
// signal, can wake it.
bool is_endless_wait_for_lock(std::string_view line);

bool is_alive(pid_t pid, uint64_t start_ticks);

// Whether the process was started with the entry `NAME=value` in its environment.
bool started_with(pid_t pid, std::string_view entry);

// Copies from an address of this process that may no longer be mapped.
bool read_own_memory(const void* address, std::span<char> buffer);

// Equal for processes that share a monotonic clock and process ids.
uint64_t node_id();

}  // namespace ranktrace::common
