// The parts of CPython's C API that the plugin finds at run time.
#pragma once

#include <sys/types.h>

#include <atomic>

#include "plugin/python/layout.h"

namespace ranktrace::plugin::python {

struct Object;

// PyMethodDef.
struct Method {
  const char* name;
  Object* (*function)(Object* self, Object* arguments);
  int flags = 1;  // METH_VARARGS
  const char* documentation = nullptr;
};

struct Api {
  const Layout* layout;  // Null for a version that the table lacks.
  const void* code_type;
  const void* string_type;
  const void* none;
  const void* integer_type;
  const void* cell_type;
  const void* dictionary_type;
  Object* type_type;
  Object** base_exception;
  Object** system_exit;

  int (*is_initialized)();
  const void* (*this_thread)();
  const void* (*thread_with_gil)();
  int (*take_gil)();
  void (*release_gil)(int);
  void* (*save_thread)();
  void (*restore_thread)(void*);
  int (*add_pending_call)(int (*)(void*), void*);

  Object* (*compile)(const char* source, const char* file, int start);
  Object* (*evaluate)(Object* code, Object* globals, Object* locals);
  Object* (*add_module)(const char* name);
  Object* (*module_dictionary)(Object*);
  int (*add_functions)(Object* module, const Method*);
  Object* (*builtins)();
  int (*set_item)(Object* dictionary, const char* key, Object* value);
  int (*next_item)(const void* dictionary, ssize_t* position, const void** key, const void** value);
  Object* (*system_attribute)(const char* name);
  Object* (*call_method)(Object*, const char* name, const char* format, ...);
  int (*parse)(Object* tuple, const char* format, ...);
  Object* (*build)(const char* format, ...);
  ssize_t (*tuple_size)(Object*);
  Object* (*tuple_item)(Object*, ssize_t);
  long (*as_long)(Object*);
  long (*as_long_or_overflow)(const void*, int*);
  Object* (*as_tuple)(Object*);
  Object* (*new_exception)(const char* name, Object* base, Object* dictionary);
  const char* (*as_text)(Object*);
  Object* (*has_error)();
  void* (*type_slot)(Object* type, int slot);
  void (*release)(Object*);
  void (*fetch_error)(Object**, Object**, Object**);
  void (*restore_error)(Object*, Object*, Object*);
};

// Looks for the interpreter, unless it was found before. Not for a signal handler.
const Api* find_api();

// Null until `find_api` has found one.
extern std::atomic<const Api*> ready_api;
inline const Api* api() { return ready_api.load(std::memory_order_acquire); }

// The calling thread's state, if its memory may be read: the version is known and Python is
// running.
inline const void* readable_thread() {
  const Api* python = api();
  // Once Python shuts down, it frees the states of threads that are still running.
  const bool readable =
      python != nullptr && python->layout != nullptr && python->is_initialized() != 0;
  return readable ? python->this_thread() : nullptr;
}

// Sets the pending error aside, and drops any that comes meanwhile.
class KeepPythonError {
 public:
  KeepPythonError() { api()->fetch_error(&type_, &value_, &traceback_); }
  KeepPythonError(const KeepPythonError&) = delete;
  KeepPythonError& operator=(const KeepPythonError&) = delete;
  ~KeepPythonError() { api()->restore_error(type_, value_, traceback_); }

 private:
  Object* type_ = nullptr;
  Object* value_ = nullptr;
  Object* traceback_ = nullptr;
};

bool holds_gil();

// Whether the address lies in CPython itself.
bool is_interpreter_code(const void* address);

inline Object* none() { return api()->build(""); }

}  // namespace ranktrace::plugin::python
