// Reads a thread's own Python frames from memory, without the GIL. Only that thread changes them.
#pragma once

#include <array>
#include <span>

#include "common/text.h"
#include "plugin/python/line_table.h"

namespace ranktrace::plugin::python {

struct Frame {
  const void* code;
  int offset;  // Of the current instruction, in bytes.
  bool enters_interpreter;
};

// Innermost first.
struct Frames {
  std::array<Frame, 128> frames;
  size_t limit = frames.size();
  size_t count = 0;
  uint64_t hash = 0;
  bool cut = false;
  bool of_main_thread = false;

  [[nodiscard]] std::span<const Frame> span() const { return {frames.data(), count}; }
  void add(Frame frame);
};

// Leaves `frames` empty if the thread runs no Python, or the version is unknown.
void capture(Frames& frames);

// For a crash: a native worker thread gets the frames of the main thread, which may be changing.
void capture_or_main_thread(Frames& frames);
void note_main_thread();
const void* main_thread_state();

// The frames that an exception has passed through.
void capture_traceback(const void* exception, Frames& frames);

// Tells the type and the path of an exception from those of one shortly before it, and no more.
uint64_t glance_at_traceback(const void* exception);

// Of the innermost `try` or `with` block around the frame's place. 0 if there is none, and in 3.10.
int last_guarded_line(const Frame& frame);

// These take another thread's state, or null. That thread may change or free it at any time.
void capture_of(const void* thread, Frames& frames);

// Whether a `try` or `with` block outside torch encloses the place where the thread is.
bool may_catch(const void* thread);

// Null after the last. The order has no meaning.
const void* first_thread_beside(const void* thread);
const void* thread_after(const void* thread);

// The interpreter frames of the calling thread, innermost first. Returns how many it has filled in.
size_t list_raw_frames(std::span<const void*> frames);

// Null unless `frame`, an interpreter frame, runs Python code.
const void* code_of(const void* frame);

Position position_of(const Frame& frame);
common::Path file_of(const Frame& frame);
common::Path function_of(const Frame& frame);

// As UTF-8; empty for anything but a plain string.
common::Path text_of(const void* object);

}  // namespace ranktrace::plugin::python
