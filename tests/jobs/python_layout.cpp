// Compares the plugin's table of CPython's layout with the headers that this is compiled against.
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_frame.h>
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#include <cstdio>

#include "plugin/python/layout.h"

namespace {

using namespace ranktrace::plugin::python;  // NOLINT(google-build-using-namespace)

int wrong = 0;

void check(const char* name, int stated, size_t real) {
  if (stated != static_cast<int>(real))
    wrong += std::printf("%s is %zu, not %d\n", name, real, stated);
}

#define CHECK(stated, type, member) check(#stated, stated, offsetof(type, member))

void check_frames(const Layout& at) {
#if PY_MINOR_VERSION == 10
  CHECK(at.thread_frame, PyThreadState, frame);
  CHECK(at.frame_previous, PyFrameObject, f_back);
  CHECK(at.frame_code, PyFrameObject, f_code);
  CHECK(at.frame_instruction, PyFrameObject, f_lasti);
  CHECK(kFrameOpenBlocks, PyFrameObject, f_iblock);
  CHECK(at.frame_variables, PyFrameObject, f_localsplus);
  CHECK(at.frame_namespace, PyFrameObject, f_locals);
  CHECK(kCodeVariablesBefore311, PyCodeObject, co_varnames);
#else
  CHECK(kCodeExceptionTable, PyCodeObject, co_exceptiontable);
  CHECK(at.frame_previous, _PyInterpreterFrame, previous);
  CHECK(at.code_instructions, PyCodeObject, co_code_adaptive);
  CHECK(kFrameObjectFrame, PyFrameObject, f_frame);
  CHECK(at.frame_variables, _PyInterpreterFrame, localsplus);
  CHECK(at.frame_namespace, _PyInterpreterFrame, f_locals);
  CHECK(kCodeVariables, PyCodeObject, co_localsplusnames);
#if PY_MINOR_VERSION <= 12
  CHECK(at.thread_frame, PyThreadState, cframe);
  CHECK(at.cframe_frame, _PyCFrame, current_frame);
  CHECK(at.frame_code, _PyInterpreterFrame, f_code);
  CHECK(at.frame_instruction, _PyInterpreterFrame, prev_instr);
#else
  CHECK(at.thread_frame, PyThreadState, current_frame);
  CHECK(at.frame_code, _PyInterpreterFrame, f_executable);
  CHECK(at.frame_instruction, _PyInterpreterFrame, instr_ptr);
#endif
#if PY_MINOR_VERSION == 11
  CHECK(at.frame_is_entry, _PyInterpreterFrame, is_entry);
#else
  CHECK(at.frame_owner, _PyInterpreterFrame, owner);
  check("kFirstShimOwner", kFirstShimOwner, FRAME_OWNED_BY_FRAME_OBJECT + 1);
#endif
#endif
}

void check_exceptions(const Layout& at) {
#if PY_MINOR_VERSION <= 11
  CHECK(at.thread_raised, PyThreadState, curexc_value);
#else
  CHECK(at.thread_raised, PyThreadState, current_exception);
#endif
  CHECK(at.thread_handled, PyThreadState, exc_info);
  CHECK(at.handled_value, _PyErr_StackItem, exc_value);
  CHECK(at.handled_previous, _PyErr_StackItem, previous_item);
  CHECK(at.exception_traceback, PyBaseExceptionObject, traceback);
  CHECK(kExceptionArguments, PyBaseExceptionObject, args);
  CHECK(kOsErrorFile + sizeof(PyBaseExceptionObject), PyOSErrorObject, filename);
  CHECK(kTracebackNext, PyTracebackObject, tb_next);
  CHECK(kTracebackFrame, PyTracebackObject, tb_frame);
  CHECK(kTracebackInstruction, PyTracebackObject, tb_lasti);
}

void check_objects(const Layout& at) {
  CHECK(at.code_file, PyCodeObject, co_filename);
  CHECK(at.code_name, PyCodeObject, co_name);
  CHECK(at.code_first_line, PyCodeObject, co_firstlineno);
  CHECK(at.code_line_table, PyCodeObject, co_linetable);
  CHECK(at.tuple_items, PyTupleObject, ob_item);
  CHECK(kThreadPrevious, PyThreadState, prev);
  CHECK(kThreadNext, PyThreadState, next);
  CHECK(at.thread_id, PyThreadState, thread_id);
  CHECK(kObjectType, PyObject, ob_type);
  CHECK(kObjectSize, PyVarObject, ob_size);
  CHECK(kObjectSize, PyASCIIObject, length);
  CHECK(kTypeName, PyTypeObject, tp_name);
  CHECK(kTypeSize, PyTypeObject, tp_basicsize);
  CHECK(kTypeDealloc, PyTypeObject, tp_dealloc);
  CHECK(kTypeFlags, PyTypeObject, tp_flags);
  CHECK(kTypeBase, PyTypeObject, tp_base);
  CHECK(kTypeInit, PyTypeObject, tp_init);
  CHECK(kTypeAlloc, PyTypeObject, tp_alloc);
  CHECK(kTypeFree, PyTypeObject, tp_free);
  CHECK(kBytesData, PyBytesObject, ob_sval);
  CHECK(kCellContent, PyCellObject, ob_ref);
  CHECK(kStringState, PyASCIIObject, state);
  CHECK(kFunctionDefinition, PyCFunctionObject, m_ml);
  check("ascii_data", at.ascii_data, sizeof(PyASCIIObject));
  check("compact_data", at.compact_data, sizeof(PyCompactUnicodeObject));
}

}  // namespace

int main() {
  for (const Layout& layout : kLayouts) {
    if (layout.minor_version != PY_MINOR_VERSION) continue;
    check_frames(layout);
    check_exceptions(layout);
    check_objects(layout);
    return wrong == 0 ? 0 : 1;
  }
  return 1;
}
