#include "plugin/failures/throws.h"

#include "common/files.h"
#include "common/hash.h"
#include "plugin/failures/cxx_runtime.h"
#include "plugin/identity/process_facts.h"
#include "plugin/python/api.h"
#include "plugin/python/ties.h"
#include "plugin/stacks/known_stacks.h"
#include "plugin/stacks/side_stack.h"
#include "plugin/stacks/stacks.h"

namespace ranktrace::plugin {
namespace {

using record::shared;
using record::format::ThrowSite;

// Live exceptions by address. Another thread may catch one, long after the throw.
std::array<Thrown, 1024> thrown_by_address;

constinit KnownStacks known_throws;

struct Handler {
  void (*end_catch)();
  const void* object;
};

// The depth may exceed the array; the outermost handlers are then overwritten.
thread_local std::array<Handler, 16> handlers;
thread_local size_t handler_depth = 0;
thread_local const void* in_flight = nullptr;
thread_local bool recording = false;

Thrown& slot_of(const void* object) {
  return thrown_by_address[common::mix(0, object) % thrown_by_address.size()];
}

std::optional<Thrown> find_thrown(const void* object) {
  Thrown& slot = slot_of(object);
  if (object == nullptr || shared(slot.object).load() != object) return std::nullopt;
  const Thrown copy{object, shared(slot.type).load(), shared(slot.site).load(),
                    shared(slot.thread).load()};
  return shared(slot.object).load() == object ? std::optional(copy) : std::nullopt;
}

// Sites go by their places in the record's table, counted from 1.
uint32_t intern_site(Session& session, const void* type, const NativeFrames& native,
                     const python::Frames& python) {
  return session.interned.intern(common::mix(hash_frames(native.span(), python), type), [&] {
    ThrowSite* site = session.writer.add_throw_site();
    if (site == nullptr) return uint32_t{0};
    site->type = session.intern_text(mangled_name(type), Priority::routine);
    site->stack = intern_stack(session, native.span(), python, Priority::routine);
    return static_cast<uint32_t>(site - session.writer.throw_sites().data() + 1);
  });
}

[[gnu::noinline]] uint32_t learn_site(Session& session, const void* type, Caller caller,
                                      uint64_t key) {
  uint32_t site = 0;
  on_side_stack([&] {
    NativeFrames native;
    std::array<ReturnSlot, std::tuple_size_v<decltype(native.addresses)>> slots{};
    const std::span frames(slots.data(), capture_return_slots(caller.return_address, slots));
    bool is_on_one_stack = true;
    for (const ReturnSlot& frame : frames) {
      is_on_one_stack = is_on_one_stack && (native.count == 0 || frame.slot != nullptr);
      native.addresses[native.count++] = frame.address;
    }
    python::Frames python;
    python::capture(python);
    site = intern_site(session, type, native, python);
    if (is_on_one_stack) known_throws.remember(session.throws, key, site, frames);
  });
  return site;
}

// Apart, so that a thread without Python needs no room for these frames.
[[gnu::noinline]] uint64_t hash_python_frames() {
  python::Frames python;
  python::capture(python);
  return python.hash;
}

ThrowSite* find_site(Session& session, const void* type, Caller caller) {
  const uint64_t seed =
      common::mix(python::readable_thread() == nullptr ? 0 : hash_python_frames(), type);
  const uint32_t site = known_throws.recognize(session.throws, seed, caller, [&](uint64_t key) {
    return learn_site(session, type, caller, key);
  });
  return site == 0 ? nullptr : &session.writer.throw_sites()[site - 1];
}

ThrowSite* count_throw(const void* type, Caller caller) {
  Session* session = current_session();
  if (session == nullptr || recording) return nullptr;
  const common::KeepErrno keep;
  recording = true;
  ThrowSite* site = find_site(*session, type, caller);
  recording = false;
  if (site == nullptr) {
    shared(session->header().dropped.throws).fetch_add(1);
    return nullptr;
  }
  shared(site->last_position).store(session->writer.position(), std::memory_order_relaxed);
  shared(site->count).fetch_add(1);
  return site;
}

// Not inlined, so that the hooks can leave the stack by a tail call.
[[gnu::noinline]] void note_throw(const void* object, const void* type, Caller caller) {
  ThrowSite* site = count_throw(type, caller);
  Thrown& slot = slot_of(object);
  shared(slot.object).store(nullptr, std::memory_order_relaxed);
  shared(slot.type).store(type, std::memory_order_release);
  shared(slot.site).store(site, std::memory_order_release);
  shared(slot.thread).store(thread_id(), std::memory_order_release);
  shared(slot.reached_python).store(false, std::memory_order_relaxed);
  shared(slot.object).store(object, std::memory_order_release);
}

[[gnu::noinline]] void note_end_of_catch(const void* object) {
  if (current_session() == nullptr || !python::is_raising()) return;
  const auto thrown = find_thrown(object);
  if (!thrown || thrown->site == nullptr || !python::tie_to_raised_exception(*thrown)) return;
  // Bindings rethrow to pick a translator, so several catch blocks may end for one exception.
  if (!shared(slot_of(object).reached_python).exchange(true)) {
    shared(thrown->site->reached_python).fetch_add(1);
  }
}

[[gnu::noinline]] auto throw_function(const void* caller) {
  return cxx_runtime_for(caller).throw_exception;
}

}  // namespace

std::optional<Thrown> current_exception() {
  if (in_flight != nullptr) return find_thrown(in_flight);
  if (handler_depth == 0) return std::nullopt;
  return find_thrown(handlers[(handler_depth - 1) % handlers.size()].object);
}

void forget_throws() {
  for (Thrown& thrown : thrown_by_address) {
    if (thrown.site != nullptr) thrown.site = nullptr;
  }
}

// The compiler has its own declarations of these names, so the hooks get them through the
// assembler.
RANKTRACE_HOOK void hook_throw(void* object, void* type, Destructor) asm("__cxa_throw");
RANKTRACE_HOOK void* hook_init_primary_exception(void* object, void* type,
                                                 Destructor) asm("__cxa_init_primary_exception");
RANKTRACE_HOOK void* hook_begin_catch(void* header) asm("__cxa_begin_catch");
RANKTRACE_HOOK void hook_end_catch() asm("__cxa_end_catch");

void hook_throw(void* object, void* type, Destructor destructor) {
  note_throw(object, type, RANKTRACE_CALLER);
  in_flight = object;
  throw_function(__builtin_return_address(0))(object, type, destructor);
}

// std::make_exception_ptr comes here without a throw, and so does __cxa_throw itself.
void* hook_init_primary_exception(void* object, void* type, Destructor destructor) {
  if (object != in_flight) note_throw(object, type, RANKTRACE_CALLER);
  return cxx_runtime_for(__builtin_return_address(0))
      .init_primary_exception(object, type, destructor);
}

void* hook_begin_catch(void* header) {
  const CxxRuntime runtime = cxx_runtime_for(__builtin_return_address(0));
  handlers[handler_depth++ % handlers.size()] = {runtime.end_catch, thrown_object(header)};
  in_flight = nullptr;
  return runtime.begin_catch(header);
}

// This is often a tail call, whose return address says nothing about the runtime.
void hook_end_catch() {
  if (handler_depth == 0) return cxx_runtime_for(__builtin_return_address(0)).end_catch();
  const Handler handler = handlers[--handler_depth % handlers.size()];
  note_end_of_catch(handler.object);
  handler.end_catch();
}

}  // namespace ranktrace::plugin
