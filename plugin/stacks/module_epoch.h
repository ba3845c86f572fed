// A library may be unloaded, and another loaded at its address. All that is remembered by an
// address of code has the epoch in its key, so that it is forgotten then.
#pragma once

#include <atomic>

#include "plugin/stacks/loaded_modules.h"

namespace ranktrace::plugin {

inline std::atomic<uint64_t> current_module_epoch = 0;

// It changes in its upper half, so that it can be added to a small seed.
inline uint64_t module_epoch() { return current_module_epoch.load(std::memory_order_relaxed); }

// Something is about to be remembered by an address in this module.
void rely_on(const LoadedModule& module);

// Begins a new epoch if the module has taken the place of another, on which something relies.
void note_loaded(const LoadedModule& module);

}  // namespace ranktrace::plugin
