// Versions 4 (NCCL 2.27) and 5 (2.28 and later) of the profiler interface, as far as we read them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ranktrace::collectives::nccl::profiler {

enum EventType : uint64_t {
  kCollective = 1U << 1,
  kMessage = 1U << 2,
  kKernelChannel = 1U << 6,
  kCollectiveCall = 1U << 9,
  kMessageCall = 1U << 10,
};

struct Collective {
  uint64_t sequence;
  const char* function;
  const void* send;
  void* receive;
  size_t count;
  int root;
  const char* datatype;
  uint8_t channels;
};

struct Message {
  const char* function;
  void* buffer;
  const char* datatype;
  size_t count;
  int peer;
  uint8_t channels;
};

struct CollectiveCall {
  const char* function;
  size_t count;
  const char* datatype;
  int root;
  void* stream;
  bool is_captured;
};

struct MessageCall {
  const char* function;
  size_t count;
  const char* datatype;
  void* stream;
  bool is_captured;
};

// Version 4's type has 8 bits, and version 5's 64.
template <typename Type>
struct Event {
  Type type;
  void* parent;
  int rank;
  union {
    Collective collective;
    Message message;
    CollectiveCall collective_call;
    MessageCall message_call;
  };
};

template <typename Initialize, typename Type>
struct Plugin {
  const char* name;
  Initialize* initialize;
  int (*start)(void* context, void** handle, Event<Type>* event);
  int (*stop)(void* handle);
  int (*change)(void* handle, int state, void* details);
  int (*finalize)(void* context);
};

using Version4 = Plugin<int(void** context, int* mask, const char* name, uint64_t id, int nodes,
                            int size, int rank, void* log),
                        uint8_t>;
using Version5 = Plugin<int(void** context, uint64_t id, int* mask, const char* name, int nodes,
                            int size, int rank, void* log),
                        uint64_t>;

}  // namespace ranktrace::collectives::nccl::profiler
