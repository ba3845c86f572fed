// One process may hold several CUDA runtimes or NCCLs, so each caller gets the function that the
// loader would have given it. Names are compared by address, and must keep their text.
#pragma once

#include "plugin/stacks/loaded_modules.h"

namespace ranktrace::plugin {

// Null if no loaded library defines the name. After the first call from a place, a table lookup.
void* route(const char* name, const void* caller);

// Another function of the library that holds `function`, or null.
void* sibling_of(const void* function, const char* name);

// Whether the module would find a definition if ours were not there.
bool is_visible_to(const char* name, const std::optional<LoadedModule>& module);

// Call while the process starts. The modules that it has by then see the global scope alone.
void note_first_modules();

}  // namespace ranktrace::plugin
