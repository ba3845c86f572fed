#include "plugin/python/raises/raise_table.h"

#include <tuple>
#include <utility>

#include "common/hash.h"
#include "common/timing.h"
#include "plugin/python/api.h"
#include "plugin/python/raises/message.h"
#include "plugin/stacks/stacks.h"

namespace ranktrace::plugin::python {
namespace {

namespace format = record::format;

// Generated code may raise at ever new places, and must not crowd call sites out of the record.
constexpr uint32_t kBytesForInstalledCode = 96U << 10;
constexpr uint32_t kBytesForAll = 256U << 10;
constexpr size_t kMaxCallers = 48;

std::string_view type_name(const void* exception) {
  return field<const char*>(field(exception, kObjectType), kTypeName);
}

uint64_t identify(const void* exception, const Frames& traceback) {
  return common::mix(traceback.hash, field(exception, kObjectType)) | 1U;
}

// The folder may differ between nodes.
uint64_t site_of(const void* exception, const Frames& traceback) {
  uint64_t site = common::mix_text(0, type_name(exception));
  for (const Frame& frame : traceback.span()) {
    site = common::mix_text(common::mix(site, static_cast<uint64_t>(position_of(frame).line)),
                            common::base_name(file_of(frame)));
  }
  return site;
}

[[gnu::noinline]] void describe(Session& session, const void* exception, Frames& traceback,
                                const Frames& handler, format::Raise& raise) {
  raise.site = site_of(exception, traceback);
  raise.type = session.intern_text(type_name(exception), Priority::routine);
  raise.traceback_length = static_cast<uint16_t>(traceback.count);
  raise.guarded_until = last_guarded_line(traceback.span().back());
  if (handler.count != 0) {
    for (const Frame& caller : handler.span().subspan(1)) traceback.add(caller);
    traceback.hash = common::mix(traceback.hash, handler.hash);
    Frames end;
    end.add(handler.frames[0]);
    raise.handler_end = intern_stack(session, {}, end, Priority::routine);
  }
  // Its hash was made from the outside in, unlike that of a thread's frames.
  traceback.hash = ~traceback.hash;
  raise.stack = intern_stack(session, {}, traceback, Priority::routine);
}

}  // namespace

RaiseTable::Code RaiseTable::code_of(uint64_t traceback, const Frames& frames) {
  KnownPath& known = paths_[(traceback >> 1) % paths_.size()];
  if (known.traceback == traceback) return known.code;
  Code code = Code::standard;
  for (const Frame& frame : frames.span()) {
    const common::Path file = file_of(frame);
    if (file.view().starts_with("<_ranktrace_") || file.view().starts_with("<frozen ")) continue;
    if (common::contains(file, "-packages/")) {
      code = std::max(code, Code::installed);
    } else if (!common::contains(file, "/lib/python3") &&
               !common::contains(file, "/lib64/python3")) {
      code = Code::own;
    }
  }
  known = {traceback, code};
  return code;
}

format::Raise* RaiseTable::find(uint64_t key) {
  auto* slot = std::ranges::find(slots_, key, &Slot::key);
  if (slot == slots_.end()) return nullptr;
  slot->last_use = ++uses_;
  return raises_ + (slot - slots_.begin());
}

format::Raise* RaiseTable::claim(Session& session, uint64_t key, Code code) {
  if (bytes_stored_ > (code == Code::own ? kBytesForAll : kBytesForInstalledCode)) return nullptr;
  if (raises_ == nullptr) {
    const auto entry = session.writer.allocate(format::EntryKind::raises,
                                               kSlots * sizeof(format::Raise), Priority::routine);
    if (entry.ref == 0) return nullptr;
    raises_ = reinterpret_cast<format::Raise*>(entry.bytes);
    session.header().interpreter.raise_size = sizeof(format::Raise);
    record::shared(session.header().interpreter.raises).store(entry.ref);
  }
  // Installed code keeps a part of the table, since the job itself may be installed.
  const bool spares_installed =
      std::ranges::count(slots_, Code::own, &Slot::code) > std::ssize(slots_) * 2 / 3;
  auto* slot = std::ranges::min_element(slots_, {}, [&](const Slot& each) {
    return std::tuple(each.key != 0, (each.code == Code::own) != spares_installed, each.last_use);
  });
  *slot = {key, ++uses_, code};
  format::Raise* raise = raises_ + (slot - slots_.begin());
  record::shared(raise->count).store(0);
  *raise = {};
  return raise;
}

RaiseTable::Receipt RaiseTable::add(Session& session, const void* exception, const Birth& birth,
                                    Holder holder) {
  burst_.raise = nullptr;
  Frames traceback;
  capture_traceback(exception, traceback);
  if (traceback.count == 0) return {};
  Receipt receipt{identify(exception, traceback), 0};
  const Code code = code_of(receipt.traceback, traceback);
  // Imports raise hundreds of exceptions before the first operation.
  if (code == Code::standard || (code == Code::installed && birth.position == 0)) return receipt;

  Frames handler;
  handler.limit = kMaxCallers;
  if (code == Code::own && holder == Holder::this_thread) capture(handler);
  if (handler.count != 0 && handler.frames[0].code != traceback.span().back().code)
    handler.count = handler.hash = 0;
  receipt.key = common::mix(receipt.traceback, handler.hash) | 1U;
  format::Raise* raise = find(receipt.key);
  if (raise == nullptr) {
    raise = claim(session, receipt.key, code);
    if (raise == nullptr) return receipt;
    const uint32_t used = session.writer.arena_used();
    describe(session, exception, traceback, handler, *raise);
    bytes_stored_ += session.writer.arena_used() - used;
  }
  if (raise->count == 0 || birth.position != raise->position) ++raise->rounds;
  if (birth.time >= raise->time) {
    raise->position = birth.position;
    raise->training_steps = birth.training_steps;
    raise->time = birth.time;
    raise->thread = birth.thread;
    raise->flags = holder == Holder::unknown ? format::kHeld : 0;
    copy_message(exception, raise->message);
  }
  record::shared(raise->count).store(raise->count + 1, std::memory_order_release);
  if (holder == Holder::this_thread) burst_.raise = raise;
  return receipt;
}

bool RaiseTable::count_in_burst(const void* exception, const Birth& birth) {
  constexpr uint32_t kAddedInFull = 256;  // The first so many, and then one in so many.
  format::Raise* last = burst_.raise;
  const uint64_t path = glance_at_traceback(exception);
  const bool goes_on = std::exchange(burst_.path, path) == path && last != nullptr &&
                       last->position == birth.position && last->thread == birth.thread &&
                       static_cast<uint64_t>(birth.time - last->time) < timing::kRaiseBurstGap;
  burst_.length = goes_on ? burst_.length + 1 : 0;
  if (burst_.length < kAddedInFull || burst_.length % kAddedInFull == 0) return false;
  last->time = birth.time;
  record::shared(last->count).store(last->count + 1, std::memory_order_release);
  return true;
}

void RaiseTable::settle(Session& session, const void* exception, const Birth& birth,
                        Receipt receipt) {
  format::Raise* raise = receipt.key == 0 ? nullptr : find(receipt.key);
  if (raise != nullptr && raise->time == birth.time) raise->flags = 0;
  Frames traceback;
  capture_traceback(exception, traceback);
  if (traceback.count == 0 || identify(exception, traceback) == receipt.traceback) return;
  if (raise != nullptr && raise->count != 0) {
    record::shared(raise->count).store(raise->count - 1);
    raise->rounds = std::min(raise->rounds, raise->count);
  }
  add(session, exception, birth, Holder::this_thread);
}

}  // namespace ranktrace::plugin::python
