// Turns raw frames into entries of the record. Nothing is symbolized here.
#pragma once

#include <span>

#include "plugin/python/frames.h"
#include "plugin/session.h"
#include "plugin/stacks/loaded_modules.h"

namespace ranktrace::plugin {

Ref intern_module(Session& session, const LoadedModule& module, Priority priority);

// Notes the file's size and time, so that a report never quotes a file that has changed since.
Ref intern_source(Session& session, std::string_view path, Priority priority);

uint64_t hash_frames(std::span<void* const> native, const python::Frames& python);

// Leaves out the plugin's own frames. A signal handler may call it with no native frames.
Ref intern_stack(Session& session, std::span<void* const> native, const python::Frames& python,
                 Priority priority);

// These frames, as if the Python frames of the stack `outer` had called them.
Ref intern_stack_within(Session& session, const python::Frames& python, Ref outer,
                        Priority priority);

// The calling thread's native and Python frames.
Ref capture_stack(Session& session, Priority priority);

}  // namespace ranktrace::plugin
