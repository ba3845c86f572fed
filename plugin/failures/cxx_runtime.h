// The C++ runtime of the job's code, and its exception objects (Itanium C++ ABI).
#pragma once

#include <string_view>

namespace ranktrace::plugin {

using Destructor = void (*)(void*);

struct CxxRuntime {
  void (*throw_exception)(void* object, void* type, Destructor);
  void* (*init_primary_exception)(void* object, void* type, Destructor);
  void* (*begin_catch)(void* header);
  void (*end_catch)();
};

// Call at start-up: a runtime that is there from the start serves every library.
void find_shared_cxx_runtime();

// The runtime that the code at `caller` would have reached without the plugin. A library may bring
// its own, and mixing two of them ends the process.
CxxRuntime cxx_runtime_for(const void* caller);

// The thrown object behind the argument of `__cxa_begin_catch`; null for another language's.
const void* thrown_object(const void* header);

std::string_view mangled_name(const void* type);

// `what()` if the object is a std::exception. This runs the job's code, so it is for failures only.
std::string_view message_of(const void* object, const void* type);

}  // namespace ranktrace::plugin
