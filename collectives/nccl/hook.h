// Defines NCCL hooks. Each has a second entry, which dlsym hands to callers that look NCCL up.
#pragma once

#include "collectives/nccl/call.h"
#include "plugin/binding/lookup.h"
#include "plugin/binding/routing.h"

namespace ranktrace::collectives::nccl {

struct LookedUpHook {
  const char* name;
  void (*entry)();
  std::atomic<void*> real;
};

}  // namespace ranktrace::collectives::nccl

// The body is an expression that may use `call` and the parameters. The linker gathers the hooks
// in one section, for symbol_lookup.cpp.
#define RANKTRACE_NCCL(symbol, parameters, ...)                                     \
  RANKTRACE_HOOK int symbol parameters {                                            \
    const Call call(#symbol, plugin::route(#symbol, __builtin_return_address(0)),   \
                    RANKTRACE_CALLER);                                              \
    return __VA_ARGS__;                                                             \
  }                                                                                 \
  static int looked_up_##symbol parameters;                                         \
  [[gnu::used, gnu::section("ranktrace_nccl"),                                      \
    gnu::aligned(8)]] static LookedUpHook hook_of_##symbol{                         \
      #symbol, reinterpret_cast<void (*)()>(looked_up_##symbol), nullptr};          \
  static int looked_up_##symbol parameters {                                        \
    const Call call(#symbol, hook_of_##symbol.real.load(std::memory_order_acquire), \
                    RANKTRACE_CALLER);                                              \
    return __VA_ARGS__;                                                             \
  }
