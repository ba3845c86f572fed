// Where CPython keeps things, for the versions whose memory the plugin reads without the GIL.
#pragma once

#include <array>
#include <cstddef>
#include <cstring>

namespace ranktrace::plugin::python {

inline constexpr int kAbsent = -1;

// Byte offsets in 64-bit builds with the GIL. A test checks them against each version's headers.
struct Layout {
  int minor_version;
  int thread_frame;  // In 3.11 and 3.12, a _PyCFrame that points to the frame.
  int cframe_frame;
  int thread_handled;  // The _PyErr_StackItem.
  int thread_raised;
  int handled_value;
  int handled_previous;
  int frame_previous;
  int frame_code;
  int frame_instruction;  // A pointer; in 3.10, an index.
  int frame_is_entry;
  int frame_owner;
  int code_file;
  int code_name;
  int code_first_line;
  int code_line_table;
  int code_instructions;
  int ascii_data;
  int compact_data;
  int exception_traceback;
  int tuple_items;
  int thread_id;  // Its pthread_t.
  int frame_variables;
  int frame_namespace;  // The dictionary of a module's frame.
};

// clang-format off
inline constexpr std::array kLayouts{
    Layout{10, 24, kAbsent, 144,  96, 8, 24, 24, 32, 96, kAbsent, kAbsent, 104, 112, 40, 120, kAbsent, 48, 72, 32, 24, 176, 352, 56},
    Layout{11, 56,       8, 120, 104, 0,  8, 48, 32, 56,      68, kAbsent, 112, 120, 72, 136,     184, 48, 72, 40, 24, 152,  72, 24},
    Layout{12, 56,       0, 104,  96, 0,  8,  8,  0, 56, kAbsent,      70, 112, 120, 68, 136,     192, 40, 56, 40, 24, 136,  72, 40},
    Layout{13, 72, kAbsent, 120, 112, 0,  8,  8,  0, 56, kAbsent,      70, 112, 120, 68, 136,     200, 40, 56, 40, 24, 152,  72, 40},
    Layout{14, 72, kAbsent, 120, 112, 0,  8,  8,  0, 56, kAbsent,      74, 112, 120, 68, 136,     208, 40, 56, 40, 32, 152,  80, 40},
};
// clang-format on

// The same in all of them.
inline constexpr int kThreadPrevious = 0;
inline constexpr int kThreadNext = 8;
inline constexpr int kObjectType = 8;
inline constexpr int kObjectSize = 16;  // Of bytes, tuples and strings.
inline constexpr int kTypeName = 24;
inline constexpr int kTypeSize = 32;
inline constexpr int kTypeDealloc = 48;
inline constexpr int kTypeFlags = 168;
inline constexpr int kTypeBase = 256;
inline constexpr int kTypeInit = 296;
inline constexpr int kTypeAlloc = 304;
inline constexpr int kTypeFree = 320;
inline constexpr int kOsErrorFile = 16;  // After the fields of every exception.
inline constexpr int kBytesData = 32;
inline constexpr int kStringState = 32;
inline constexpr int kExceptionArguments = 24;
inline constexpr int kTracebackNext = 16;
inline constexpr int kTracebackFrame = 24;
inline constexpr int kTracebackInstruction = 32;
inline constexpr int kFrameObjectFrame = 24;
inline constexpr int kFunctionDefinition = 16;
inline constexpr int kCellContent = 16;
inline constexpr int kCodeVariables = 96;  // From 3.11; the next in 3.10.
inline constexpr int kCodeVariablesBefore311 = 72;
inline constexpr int kCodeExceptionTable = 40;  // From 3.11.
inline constexpr int kFrameOpenBlocks = 104;    // In 3.10.
inline constexpr int kFirstShimOwner = 3;       // Such a frame marks a call from native code.

template <typename Field = const void*>
Field field(const void* object, int offset) {
  Field value;
  std::memcpy(&value, static_cast<const char*>(object) + offset,
              sizeof value);  // NOLINT(bugprone-sizeof-expression)
  return value;
}

template <typename Field>
void set_field(void* object, int offset, Field value) {
  std::memcpy(static_cast<char*>(object) + offset, &value,
              sizeof value);  // NOLINT(bugprone-sizeof-expression)
}

}  // namespace ranktrace::plugin::python
