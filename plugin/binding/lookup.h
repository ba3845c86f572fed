// Finding the real function behind a hook, and libraries that the plugin does not link.
#pragma once

#include <atomic>
#include <cstdint>

#define RANKTRACE_HOOK extern "C" __attribute__((visibility("default")))

// Unwraps a macro argument that is a list in brackets.
#define RANKTRACE_LIST(...) __VA_ARGS__

namespace ranktrace::plugin {

// libc's own. It works before any constructor has run.
using Dlsym = void* (*)(void* scope, const char* name);
Dlsym system_dlsym();

// Whether the module that holds the address was loaded after the plugin.
bool comes_after_us(const void* address);

// The definition in a loaded library or its dependencies, if that was loaded after us.
void* symbol_in(const char* library, const char* name);

// The definition in the global scope, with the executable first. Null if there is none.
void* global_symbol(const char* name);

// The definition after ours in the global scope.
void* next_global_symbol(const char* name);

// The same, or else one in a library that was loaded locally, as Python loads them.
void* next_symbol(const char* name);

// The definition that the library holding `address` sees. That library then stays loaded.
void* symbol_beside(const void* address, const char* name);

struct AddressRange {
  uintptr_t start = 0;
  uintptr_t end = 0;

  [[nodiscard]] bool contains(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - start < end - start;
  }
};

AddressRange own_code();

// A function that is looked up at its first use.
template <typename Function>
class Real {
 public:
  explicit constexpr Real(const char* name) : name_(name) {}

  Function* get() {
    void* found = address_.load(std::memory_order_relaxed);
    if (found == nullptr) address_.store(found = next_symbol(name_), std::memory_order_relaxed);
    return reinterpret_cast<Function*>(found);
  }

  template <typename... Arguments>
  auto operator()(Arguments... arguments) {
    return get()(arguments...);
  }

 private:
  const char* name_;
  std::atomic<void*> address_ = nullptr;
};

template <typename Pointer>
bool bind(Pointer& pointer, void* address) {
  pointer = reinterpret_cast<Pointer>(address);
  return address != nullptr;
}

}  // namespace ranktrace::plugin
