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

Reach reach_of(const void* address, uint64_t bytes) {
  const Driver* calls = driver();
  const auto start = reinterpret_cast<uintptr_t>(address);
  const auto first = calls == nullptr ? std::nullopt : allocation_at(*calls, start);
  if (!first) return Reach::unknown;
  if (first->memory_type == 0) return Reach::nothing;
  if (start + bytes <= first->start + first->size) return Reach::whole;
  // An expandable segment is several ranges in a row.
  const auto last = allocation_at(*calls, start + bytes - 1);
  return last && last->memory_type == 0 ? Reach::start_only : Reach::unknown;
}

}  // namespace ranktrace::cuda
