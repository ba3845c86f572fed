#include "plugin/python/frames.h"

#include <unistd.h>

#include <atomic>
#include <bit>

#include "common/hash.h"
#include "plugin/python/api.h"

namespace ranktrace::plugin::python {
namespace {

// Another thread's lists may form a circle while it changes them.
constexpr size_t kMaxSteps = 4096;

std::atomic<const void*> main_thread = nullptr;

const Layout& layout() { return *api()->layout; }

std::span<const uint8_t> line_table_of(const void* code) {
  const void* table = field(code, layout().code_line_table);
  return {static_cast<const uint8_t*>(table) + kBytesData, field<size_t>(table, kObjectSize)};
}

int offset_of(const void* frame, const void* code) {
  if (layout().code_instructions == kAbsent)
    return field<int>(frame, layout().frame_instruction) * 2;
  return static_cast<int>(field<const char*>(frame, layout().frame_instruction) -
                          (static_cast<const char*>(code) + layout().code_instructions));
}

bool is_readable(const void* thread) {
  return thread != nullptr && api() != nullptr && api()->layout != nullptr &&
         api()->is_initialized() != 0;
}

const void* innermost_frame(const void* thread) {
  const void* frame = field(thread, layout().thread_frame);
  return frame == nullptr || layout().cframe_frame == kAbsent ? frame
                                                              : field(frame, layout().cframe_frame);
}

bool is_shim(const void* frame) {
  return layout().frame_owner != kAbsent &&
         field<char>(frame, layout().frame_owner) >= kFirstShimOwner;
}

// Instructions, counted in units of two bytes, and where their exceptions go.
struct Guard {
  uint64_t start;
  uint64_t length;
  uint64_t handler;
};

// Each entry of the table has four numbers. A number has six bits in each byte, highest first, and
// the seventh says that more follow.
template <typename Visit>
void for_each_guard(const void* code, Visit visit) {
  const void* table = field(code, kCodeExceptionTable);
  std::array<uint64_t, 4> entry{};
  size_t index = 0;
  for (const uint8_t byte : std::span(static_cast<const uint8_t*>(table) + kBytesData,
                                      field<size_t>(table, kObjectSize))) {
    entry[index] = entry[index] << 6 | (byte & 63U);
    if ((byte & 64U) != 0 || ++index < entry.size()) continue;
    visit(Guard{entry[0], entry[1], entry[2]});
    entry = {};
    index = 0;
  }
}

std::optional<uint64_t> handler_of(const void* code, int offset) {
  std::optional<uint64_t> handler;
  for_each_guard(code, [&](const Guard& guard) {
    if (static_cast<uint64_t>(offset / 2) - guard.start < guard.length) handler = guard.handler;
  });
  return handler;
}

bool has_handler(const void* frame, const void* code) {
  if (layout().code_instructions == kAbsent) return field<int>(frame, kFrameOpenBlocks) > 0;
  return handler_of(code, offset_of(frame, code)).has_value();
}

[[gnu::flatten]] void capture_thread(const void* thread, Frames& frames) {
  const Layout& at = layout();
  const void* frame = innermost_frame(thread);
  // Another thread's frames may form a circle while it changes them.
  for (size_t steps = 4 * frames.frames.size(); frame != nullptr && !frames.cut && steps-- > 0;
       frame = field(frame, at.frame_previous)) {
    if (is_shim(frame)) {
      if (frames.count > 0) frames.frames[frames.count - 1].enters_interpreter = true;
    } else if (const void* code = code_of(frame)) {
      const bool enters = at.frame_is_entry == kAbsent ? at.frame_owner == kAbsent
                                                       : field<bool>(frame, at.frame_is_entry);
      frames.add({code, offset_of(frame, code), enters});
    }
  }
}

void append_utf8(common::Path& text, uint32_t point) {
  const auto part = [&](uint32_t lead, unsigned shift, uint32_t mask) {
    text << static_cast<char>(lead | (point >> shift & mask));
  };
  // Python keeps the undecodable bytes of a file name as these surrogates.
  if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff)) return part(0, 0, 0xff);
  if (point < 0x800) {
    part(0xc0, 6, 0x1f);
  } else {
    if (point < 0x10000) {
      part(0xe0, 12, 0x0f);
    } else {
      part(0xf0, 18, 0x07);
      part(0x80, 12, 0x3f);
    }
    part(0x80, 6, 0x3f);
  }
  part(0x80, 0, 0x3f);
}

}  // namespace

void Frames::add(Frame frame) {
  cut = count == limit;
  if (cut) return;
  frames[count++] = frame;
  // Freed code objects' addresses are reused, so the hash covers some of the content too.
  const auto table = line_table_of(frame.code);
  const uint64_t content = table.size() < 8 ? 0 : field<uint64_t>(table.data(), 0);
  const auto line = static_cast<uint64_t>(field<int>(frame.code, layout().code_first_line));
  const uint64_t place = line << 44 ^ table.size() << 24 ^ static_cast<uint32_t>(frame.offset);
  const uint64_t identity =
      common::mix(field<uint64_t>(frame.code, layout().code_file), frame.code);
  hash = common::mix(hash, identity ^ common::mix(content, place));
}

void capture(Frames& frames) {
  if (const void* thread = readable_thread()) capture_thread(thread, frames);
}

void capture_or_main_thread(Frames& frames) {
  capture(frames);
  const void* main = main_thread.load();
  if (frames.count > 0 || main == nullptr || api()->is_initialized() == 0) return;
  frames.of_main_thread = true;
  frames.hash = 1;
  capture_thread(main, frames);
}

void capture_traceback(const void* exception, Frames& frames) {
  const auto next = [](const void* entry) { return field(entry, kTracebackNext); };
  const void* entry = field(exception, layout().exception_traceback);
  if (entry == api()->none) return;
  size_t length = 0;
  for (const void* counted = entry; counted != nullptr && length < kMaxSteps;
       counted = next(counted))
    ++length;
  for (; entry != nullptr && length > 0; entry = next(entry), --length) {
    // The collector empties the objects of a cycle in any order.
    const void* frame = length > frames.limit ? nullptr : field(entry, kTracebackFrame);
    if (frame == nullptr) continue;
    if (layout().minor_version > 10) frame = field(frame, kFrameObjectFrame);
    if (const void* code = code_of(frame))
      frames.add({code, field<int>(entry, kTracebackInstruction), false});
  }
  std::reverse(frames.frames.begin(), frames.frames.begin() + frames.count);
}

uint64_t glance_at_traceback(const void* exception) {
  const Layout& at = layout();
  auto hash = field<uint64_t>(exception, kObjectType);
  const void* entry = field(exception, at.exception_traceback);
  if (entry == api()->none) return hash;
  for (size_t steps = kMaxSteps; entry != nullptr && steps-- > 0;
       entry = field(entry, kTracebackNext)) {
    const void* frame = field(entry, kTracebackFrame);
    if (frame == nullptr) continue;
    if (at.minor_version > 10) frame = field(frame, kFrameObjectFrame);
    hash = std::rotl(hash, 21) + field<uint64_t>(frame, at.frame_code) +
           (uint64_t{field<uint32_t>(entry, kTracebackInstruction)} << 44);
  }
  return hash;
}

int last_guarded_line(const Frame& frame) {
  if (layout().code_instructions == kAbsent) return 0;
  const auto handler = handler_of(frame.code, frame.offset);
  int last = 0;
  for_each_guard(frame.code, [&](const Guard& guard) {
    if (guard.handler != handler) return;
    const auto end = static_cast<int>(guard.start + guard.length - 1) * 2;
    last = std::max(last, position_of({frame.code, end, false}).end_line);
  });
  return last;
}

const void* main_thread_state() { return main_thread.load(); }

void capture_of(const void* thread, Frames& frames) {
  if (is_readable(thread)) capture_thread(thread, frames);
}

bool may_catch(const void* thread) {
  if (!is_readable(thread)) return true;
  size_t steps = kMaxSteps;
  for (const void* frame = innermost_frame(thread); frame != nullptr && steps-- > 0;
       frame = field(frame, layout().frame_previous)) {
    const void* code = is_shim(frame) ? nullptr : code_of(frame);
    if (code != nullptr && has_handler(frame, code) &&
        !common::contains(file_of({code, 0, false}), "/torch/"))
      return true;
  }
  return false;
}

const void* first_thread_beside(const void* thread) {
  if (!is_readable(thread)) return nullptr;
  for (size_t steps = 0; steps < kMaxSteps && field(thread, kThreadPrevious) != nullptr; ++steps)
    thread = field(thread, kThreadPrevious);
  return thread;
}

const void* thread_after(const void* thread) { return field(thread, kThreadNext); }

size_t list_raw_frames(std::span<const void*> frames) {
  const void* thread = readable_thread();
  size_t count = 0;
  for (const void* frame = thread == nullptr ? nullptr : innermost_frame(thread);
       frame != nullptr && count < frames.size(); frame = field(frame, layout().frame_previous)) {
    if (!is_shim(frame) && code_of(frame) != nullptr) frames[count++] = frame;
  }
  return count;
}

void note_main_thread() {
  if (gettid() == getpid() && api()->layout != nullptr) main_thread = api()->this_thread();
}

const void* code_of(const void* frame) {
  // From 3.14 the lowest bit is a tag.
  const auto* code =
      reinterpret_cast<const void*>(field<uintptr_t>(frame, layout().frame_code) & ~uintptr_t{1});
  return code != nullptr && field(code, kObjectType) == api()->code_type ? code : nullptr;
}

Position position_of(const Frame& frame) {
  const int first_line = field<int>(frame.code, layout().code_first_line);
  if (frame.offset < 0) return {first_line, first_line};
  const auto find = layout().code_instructions == kAbsent ? find_line : find_position;
  return find(line_table_of(frame.code), first_line, frame.offset);
}

common::Path file_of(const Frame& frame) { return text_of(field(frame.code, layout().code_file)); }

common::Path function_of(const Frame& frame) {
  return text_of(field(frame.code, layout().code_name));
}

common::Path text_of(const void* object) {
  constexpr unsigned kCompact = 1U << 5;
  constexpr unsigned kAscii = 1U << 6;
  common::Path text;
  if (object == nullptr || field(object, kObjectType) != api()->string_type) return text;
  const auto state = field<unsigned>(object, kStringState);
  if ((state & kCompact) == 0) return text;
  const size_t width = state >> 2 & 7;
  const char* data = static_cast<const char*>(object) +
                     ((state & kAscii) != 0 ? layout().ascii_data : layout().compact_data);
  const size_t length = std::min<size_t>(field<size_t>(object, kObjectSize), PATH_MAX);
  if ((state & kAscii) != 0) text << std::string_view(data, length);
  for (size_t index = 0; (state & kAscii) == 0 && index < length; ++index) {
    uint32_t point = 0;
    std::memcpy(&point, data + index * width, std::min(width, sizeof point));
    append_utf8(text, point);
  }
  return text;
}

}  // namespace ranktrace::plugin::python
