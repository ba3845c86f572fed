#include "cuda/driver.h"

#include <atomic>

#include "common/files.h"
#include "plugin/stacks/loaded_modules.h"

namespace ranktrace::cuda {
namespace {

enum class Binding { none, under_way, done, failed };

std::atomic<Binding> binding = Binding::none;
Driver functions;

bool bind_functions(const plugin::LoadedModule& library) {
  const auto* inside = reinterpret_cast<const void*>(library.range().start);
  bool complete = true;
#define RANKTRACE_OPTIONAL(member, symbol, parameters) \
  plugin::bind(functions.member, plugin::symbol_beside(inside, #symbol));
#define RANKTRACE_REQUIRED(...) complete &= RANKTRACE_OPTIONAL(__VA_ARGS__)
  RANKTRACE_DRIVER_FUNCTIONS(RANKTRACE_REQUIRED, RANKTRACE_OPTIONAL)
  return complete;
}

[[gnu::noinline]] Binding bind_if_loaded() {
  const common::KeepErrno keep;
  Binding state = Binding::none;
  const auto library = plugin::module_named("libcuda.so");
  if (library && binding.compare_exchange_strong(state, Binding::under_way)) {
    binding.store(state = bind_functions(*library) ? Binding::done : Binding::failed);
  }
  return state;
}

struct Allocation {
  unsigned memory_type = 0;  // 0 if the driver does not know the address.
  uint64_t start = 0;
  uint64_t size = 0;
};

inline std::optional<Allocation> allocation_at(const Driver& calls, uint64_t address) {
  Allocation found;
  std::array attributes{kMemoryTypeAttribute, kRangeStartAttribute, kRangeSizeAttribute};
  std::array<void*, 3> values{&found.memory_type, &found.start, &found.size};
  const int result =
      calls.pointer_attributes(attributes.size(), attributes.data(), values.data(), address);
  return result == kSuccess ? std::optional(found) : std::nullopt;
}

}  // namespace

const Driver* driver() {
  Binding state = binding.load(std::memory_order_acquire);
  if (state == Binding::none) state = bind_if_loaded();
  return state == Binding::done ? &functions : nullptr;
}

Context current_context() {
  Context context = nullptr;
  const Driver* calls = driver();
  return calls != nullptr && calls->current_context(&context) == kSuccess ? context : nullptr;
}

bool is_in_host_memory(const void* address) {
  int attribute = kMemoryTypeAttribute;
  unsigned type = 0;
  void* value = &type;
  const int result = driver() == nullptr
                         ? kNotInitialized
                         : driver()->pointer_attributes(1, &attribute, &value,
                                                        reinterpret_cast<uintptr_t>(address));
  return result == kNotInitialized || (result == kSuccess && type <= kHostMemory);
}

Reach reach_of(const void* address, uint64_t bytes) {
  const Driver* calls = driver();
  const auto start = reinterpret_cast<uintptr_t>(address);
  const auto first = calls == nullptr ? std::nullopt : allocation_at(*calls, start);
  if (!first) return Reach::unknown;
  if (first->memory_type == 0) return Reach::nothing;
  // Another allocation may well follow. An expandable segment is one range, however it is mapped.
  return start + bytes <= first->start + first->size ? Reach::whole : Reach::start_only;
}

}  // namespace ranktrace::cuda
