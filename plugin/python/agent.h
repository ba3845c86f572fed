// Runs the plugin's Python modules (in the folders named agent/) in the job's interpreter. They are
// compiled into the library, so they need no path and work under -I and -S.
#pragma once

#include "plugin/python/api.h"

namespace ranktrace::plugin::python {

// Installs the hooks for uncaught exceptions and exits. Needs the GIL; may be repeated.
void attach();

// The same from any thread: the main thread does it before its next bytecode.
void attach_soon();

// For a launched rank, so that a failing import is seen too.
void attach_when_interpreter_starts();
void on_interpreter_start();

// Reports an uncaught exception whose handler is now ending the process. Needs no GIL, and does
// nothing unless the calling thread holds it.
void before_leaving();

// Takes the GIL for that, if the calling thread runs Python.
void before_leaving_without_gil();

// The rest needs the GIL. Modules are borrowed references, null if they failed to load.
Object* load_module(const char* name);
void add_native_module(const char* name, const Method* methods);

// Calls a module's function without arguments, leaving the thread's error state as it was.
void call(const char* module, const char* function);

}  // namespace ranktrace::plugin::python
