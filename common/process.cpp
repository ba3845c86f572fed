#include "common/process.h"

#include <linux/futex.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <bit>
#include <csignal>

#include "common/files.h"
#include "common/hash.h"

namespace ranktrace::common {

namespace {

uint64_t parse_hex(std::string_view digits) {
  uint64_t value = 0;
  for (const char digit : digits)
    value = value * 16 + (digit <= '9' ? digit - '0' : digit - 'a' + 10);
  return value;
}

// Removes the last word, such as "0x7ffd", and returns its value.
uint64_t take_last_hex(std::string_view& line) {
  const size_t start = line.rfind(" 0x");
  if (start == std::string_view::npos) return 0;
  const uint64_t value = parse_hex(slice(line, start + 3, line.find('\n')));
  line = slice(line, 0, start);
  return value;
}

constexpr uint64_t kStopSignals = 1U << (SIGTERM - 1) | 1U << (SIGINT - 1) | 1U << (SIGHUP - 1);

uint64_t signals_waiting_for(pid_t pid) {
  constexpr std::string_view kField = "\nShdPnd:\t";
  std::array<char, 4096> buffer{};
  std::string_view text = read_start(Text<64>::of("/proc/", pid, "/status").c_str(), buffer);
  if (!contains(text, kField)) return 0;
  text = slice(text, text.find(kField) + kField.size());
  return parse_hex(take_field(text, '\n'));
}

// The bits are those of proc_pid_pagemap(5).
bool is_in_private_page(uint64_t address) {
  constexpr uint64_t kPresentOrSwapped = uint64_t{3} << 62;
  constexpr uint64_t kOfFileOrShared = uint64_t{1} << 61;
  const File pages("/proc/self/pagemap", O_RDONLY);
  std::array<char, sizeof(uint64_t)> bytes{};
  read_at(pages.descriptor(), bytes, address / getpagesize() * bytes.size());
  const auto page = std::bit_cast<uint64_t>(bytes);
  return (page & kPresentOrSwapped) != 0 && (page & kOfFileOrShared) == 0;
}

// The kernel blocks a signal in the thread that takes it. Helper threads block it too, for good,
// but they mostly sleep.
bool may_be_entering_stop_handler(pid_t pid) {
  const auto threads = Text<64>::of("/proc/", pid, "/task/");
  bool found = false;
  for_each_name(threads.c_str(), [&](std::string_view name) {
    if (found) return;
    std::array<char, 1024> buffer{};
    const auto thread =
        parse_process_status(read_start(Text<64>::of(threads, name, "/stat").c_str(), buffer));
    found = thread && !thread->asleep && (thread->blocked_signals & kStopSignals) != 0 &&
            thread->name.view() != kMonitorThreadName;
  });
  return found;
}

}  // namespace

std::optional<ProcessStatus> process_status(pid_t pid) {
  std::array<char, 1024> buffer{};
  return parse_process_status(read_start(Text<64>::of("/proc/", pid, "/stat").c_str(), buffer));
}

std::optional<ProcessStatus> parse_process_status(std::string_view line) {
  // Field numbers are those of proc_pid_stat(5).
  enum { kState = 3, kParent = 4, kFlags = 9, kThreads = 20, kStart = 22 };
  enum { kPending = 31, kBlocked = 32, kCaught = 34 };
  constexpr uint64_t kExitingFlag = 0x4;

  const size_t name_end = line.rfind(')');
  if (name_end == std::string_view::npos) return std::nullopt;

  std::array<std::string_view, kCaught + 1> fields;
  std::string_view rest = slice(line, name_end + 2);
  for (size_t field = kState; field < fields.size(); ++field) fields[field] = take_field(rest, ' ');
  const auto number = [&](size_t field) { return parse_unsigned(fields[field]).value_or(0); };

  ProcessStatus status;
  status.name << slice(line, line.find('(') + 1, name_end);
  status.parent = static_cast<pid_t>(number(kParent));
  status.start_ticks = number(kStart);
  status.threads = static_cast<int>(number(kThreads));
  status.stopped = fields[kState] == "T" || fields[kState] == "t";
  status.asleep = fields[kState] == "S";
  status.blocked_signals = number(kBlocked);
  status.caught_signals = number(kCaught);
  status.dead = (fields[kState] == "Z" || fields[kState] == "X") && number(kThreads) <= 1;
  status.dying = status.dead || (number(kFlags) & kExitingFlag) != 0 ||
                 (number(kPending) & (1U << (SIGKILL - 1))) != 0;
  return status;
}

bool may_have_unanswered_stop(pid_t pid) {
  // A signal goes from the one state to the other, so this order cannot miss it.
  return (signals_waiting_for(pid) & kStopSignals) != 0 || may_be_entering_stop_handler(pid);
}

std::optional<BlockedPlace> parse_blocked_place(std::string_view line) {
  const uint64_t program_counter = take_last_hex(line);
  const uint64_t stack_pointer = take_last_hex(line);
  if (stack_pointer == 0) return std::nullopt;
  return BlockedPlace{program_counter, stack_pointer};
}

bool is_endless_wait_for_lock(std::string_view line) {
  const auto call = parse_unsigned(take_field(line, ' '));
  std::array<uint64_t, 4> arguments{};
  for (uint64_t& argument : arguments) argument = parse_hex(slice(take_field(line, ' '), 2));
  const auto [address, operation, value, time_limit] = arguments;
  const uint64_t command = operation & FUTEX_CMD_MASK;
  if (call != SYS_futex || time_limit != 0) return false;
  if (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET) return false;
  // pthread_join and std::future do not mark their waits as private.
  return (operation & FUTEX_PRIVATE_FLAG) != 0 || is_in_private_page(address);
}

bool is_alive(pid_t pid, uint64_t start_ticks) {
  const auto status = process_status(pid);
  return status && status->start_ticks == start_ticks && !status->dead;
}

bool started_with(pid_t pid, std::string_view entry) {
  const File file(Text<64>::of("/proc/", pid, "/environ").c_str(), O_RDONLY);
  std::array<char, 2048> buffer{};
  size_t matched = 0;  // Of the current entry; npos once it differs.
  ssize_t size = 0;
  while ((size = read(file.descriptor(), buffer.data(), buffer.size())) > 0) {
    for (const char letter : std::span(buffer.data(), static_cast<size_t>(size))) {
      if (letter == '\0') {
        if (matched == entry.size()) return true;
        matched = 0;
      } else {
        const bool goes_on = matched < entry.size() && entry[matched] == letter;
        matched = goes_on ? matched + 1 : std::string_view::npos;
      }
    }
  }
  return false;
}

// The kernel answers a bad address with EFAULT, and no sandbox forbids a pipe.
bool read_own_memory(const void* address, std::span<char> buffer) {
  const KeepErrno keep;
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return false;
  const File reading(ends[0]);
  const File writing(ends[1]);
  const auto size = static_cast<ssize_t>(buffer.size());
  return write(ends[1], address, buffer.size()) == size &&
         read(ends[0], buffer.data(), buffer.size()) == size;
}

uint64_t node_id() {
  std::array<char, 64> buffer{};
  struct stat pid_namespace {};
  stat("/proc/self/ns/pid", &pid_namespace);
  return mix_text(pid_namespace.st_ino, read_start("/proc/sys/kernel/random/boot_id", buffer));
}

}  // namespace ranktrace::common
