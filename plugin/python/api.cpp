#include "plugin/python/api.h"

#include "common/text.h"
#include "plugin/stacks/loaded_modules.h"

namespace ranktrace::plugin::python {
namespace {

Api found_api;
AddressRange interpreter_code;

const Layout* layout_of(std::string_view version) {
  if (common::contains(version, "free-threading") || common::take_field(version, '.') != "3") {
    return nullptr;
  }
  const auto minor = common::parse_unsigned(common::take_field(version, '.'));
  for (const Layout& layout : kLayouts) {
    if (minor == static_cast<uint64_t>(layout.minor_version)) return &layout;
  }
  return nullptr;
}

template <typename Pointer>
bool find(Pointer& pointer, const char* name) {
  return bind(pointer, global_symbol(name));
}

}  // namespace

std::atomic<const Api*> ready_api = nullptr;

const Api* find_api() {
  if (const Api* known = api()) return known;
  Api& api = found_api;
  const char* (*version)() = nullptr;
  const bool complete =
      find(version, "Py_GetVersion") && find(api.code_type, "PyCode_Type") &&
      find(api.string_type, "PyUnicode_Type") && find(api.none, "_Py_NoneStruct") &&
      find(api.integer_type, "PyLong_Type") && find(api.type_type, "PyType_Type") &&
      find(api.base_exception, "PyExc_BaseException") && find(api.as_tuple, "PySequence_Tuple") &&
      find(api.as_long_or_overflow, "PyLong_AsLongAndOverflow") &&
      find(api.new_exception, "PyErr_NewException") && find(api.system_exit, "PyExc_SystemExit") &&
      find(api.is_initialized, "Py_IsInitialized") &&
      find(api.this_thread, "PyGILState_GetThisThreadState") &&
      (find(api.thread_with_gil, "PyThreadState_GetUnchecked") ||
       find(api.thread_with_gil, "_PyThreadState_UncheckedGet")) &&
      find(api.take_gil, "PyGILState_Ensure") && find(api.release_gil, "PyGILState_Release") &&
      find(api.save_thread, "PyEval_SaveThread") &&
      find(api.restore_thread, "PyEval_RestoreThread") &&
      find(api.add_pending_call, "Py_AddPendingCall") && find(api.compile, "Py_CompileString") &&
      find(api.evaluate, "PyEval_EvalCode") && find(api.add_module, "PyImport_AddModule") &&
      find(api.module_dictionary, "PyModule_GetDict") &&
      find(api.add_functions, "PyModule_AddFunctions") &&
      find(api.builtins, "PyEval_GetBuiltins") && find(api.set_item, "PyDict_SetItemString") &&
      find(api.system_attribute, "PySys_GetObject") &&
      find(api.call_method, "PyObject_CallMethod") && find(api.parse, "PyArg_ParseTuple") &&
      find(api.build, "Py_BuildValue") && find(api.tuple_size, "PyTuple_Size") &&
      find(api.tuple_item, "PyTuple_GetItem") && find(api.as_long, "PyLong_AsLong") &&
      find(api.as_text, "PyUnicode_AsUTF8") && find(api.has_error, "PyErr_Occurred") &&
      find(api.type_slot, "PyType_GetSlot") && find(api.release, "Py_DecRef") &&
      find(api.cell_type, "PyCell_Type") && find(api.dictionary_type, "PyDict_Type") &&
      find(api.next_item, "PyDict_Next") && find(api.fetch_error, "PyErr_Fetch") &&
      find(api.restore_error, "PyErr_Restore");
  if (!complete) return nullptr;
  api.layout = layout_of(version());
  if (const auto module = module_at(reinterpret_cast<const void*>(api.evaluate)))
    interpreter_code = module->range();
  ready_api.store(&api, std::memory_order_release);
  return &api;
}

bool is_interpreter_code(const void* address) {
  return api() != nullptr && interpreter_code.contains(address);
}

bool holds_gil() {
  const Api* python = api();
  if (python == nullptr || python->is_initialized() == 0) return false;
  const void* thread = python->this_thread();
  return thread != nullptr && thread == python->thread_with_gil();
}

}  // namespace ranktrace::plugin::python
