// The record's table of the latest Python exceptions. It reads their memory and runs no Python. Its
// caller holds a lock.
#pragma once

#include "plugin/python/frames.h"
#include "plugin/session.h"

namespace ranktrace::plugin::python {

struct Birth {
  uint64_t position;
  uint64_t training_steps;
  int64_t time;
  int32_t thread;
};

// Who lets go of the exception. Only the calling thread's frames can be its handler's.
enum class Holder { this_thread, unknown };

class RaiseTable {
 public:
  // Says where an exception was counted.
  struct Receipt {
    uint64_t traceback = 0;
    uint64_t key = 0;

    explicit operator bool() const { return traceback != 0; }
  };

  // No receipt if the exception has never been raised.
  Receipt add(Session& session, const void* exception, const Birth& birth, Holder holder);

  // In a burst, it is enough to count most exceptions, without their callers and their message.
  // False if this one is to be added.
  bool count_in_burst(const void* exception, const Birth& birth);

  // For the death of one that was added while it lived, and may have travelled further since.
  void settle(Session& session, const void* exception, const Birth& birth, Receipt receipt);

 private:
  static constexpr size_t kSlots = 48;

  // Whose code a traceback passes through, going by its paths. The later kinds are kept longer.
  enum class Code : uint8_t { standard, installed, own };

  struct KnownPath {
    uint64_t traceback = 0;
    Code code = Code::standard;
  };

  struct Slot {
    uint64_t key = 0;
    uint64_t last_use = 0;
    Code code = Code::standard;
  };

  // The latest exceptions, if they all took one path between the same two operations.
  struct Burst {
    record::format::Raise* raise = nullptr;
    uint64_t path = 0;
    uint32_t length = 0;
  };

  Code code_of(uint64_t traceback, const Frames& frames);
  record::format::Raise* find(uint64_t key);
  record::format::Raise* claim(Session& session, uint64_t key, Code code);

  record::format::Raise* raises_ = nullptr;
  std::array<Slot, kSlots> slots_{};
  std::array<KnownPath, 1024> paths_{};
  uint64_t uses_ = 0;
  Burst burst_;
  uint32_t bytes_stored_ = 0;
};

}  // namespace ranktrace::plugin::python
