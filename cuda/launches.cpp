#include "cuda/launches.h"

#include "common/hash.h"
#include "cuda/devices.h"
#include "plugin/identity/process_facts.h"
#include "plugin/stacks/stacks.h"

namespace ranktrace::cuda {
namespace {

using plugin::Priority;
using plugin::Ref;
using plugin::Session;
using record::shared;
namespace format = record::format;

// A host gets a thousand launches ahead of a GPU that hangs before the driver holds it back.
constexpr size_t kRingSize = 2048;
constexpr size_t kMaxKernelName = 1024;
using Ring = std::array<format::Launch, kRingSize>;

Ring* ring_of(Session& session) {
  Ref& ref = session.header().gpu.launches;
  if (Ref none = 0; shared(ref).load(std::memory_order_acquire) == 0) {
    const auto made =
        session.writer.allocate(format::EntryKind::launches, sizeof(Ring), Priority::routine);
    shared(ref).compare_exchange_strong(none, made.ref);
  }
  return session.writer.edit<Ring>(shared(ref).load(std::memory_order_acquire));
}

uint32_t context_key(Context context) { return static_cast<uint32_t>(common::mix(0, context)); }

// The host function has the kernel's name, so the watcher can look that up when it is needed.
Ref kernel_entry(Session& session, const void* host_function) {
  if (host_function == nullptr) return 0;
  return session.spare.intern(common::mix(7, host_function), [&] {
    void* as_return_address = const_cast<char*>(static_cast<const char*>(host_function)) + 1;
    return plugin::intern_stack(session, {&as_return_address, 1}, {}, Priority::spare);
  });
}

Ref name_entry(Session& session, const char* name) {
  if (name == nullptr) return 0;
  const std::string_view text = common::slice(name, 0, kMaxKernelName);
  return session.spare.intern(common::mix_text(8, text),
                              [&] { return session.writer.add_text(text, Priority::spare); });
}

}  // namespace

uint64_t stream_key(Stream stream, bool per_thread) {
  auto handle = reinterpret_cast<uintptr_t>(stream);
  if (handle == 0) handle = per_thread ? kPerThreadStream : kLegacyStream;
  return handle == kPerThreadStream ? common::mix(handle, plugin::thread_id()) : handle;
}

void note_launch(const Launch& launch, const plugin::Caller& caller) {
  Session* session = plugin::current_session();
  Ring* ring = session == nullptr ? nullptr : ring_of(*session);
  if (ring == nullptr) return;
  const format::Launch draft{.number = 0,
                             .stream = launch.stream,
                             .context = context_key(note_current_device(*session)),
                             .site = plugin::call_site(*session, caller, Priority::spare),
                             .kernel = kernel_entry(*session, launch.host_function),
                             .kernel_name = name_entry(*session, launch.kernel_name),
                             .kind = launch.kind};
  const uint64_t number = shared(session->header().gpu.launch_count).fetch_add(1) + 1;
  format::Launch& slot = (*ring)[number % kRingSize];
  slot = draft;
  shared(slot.number).store(number, std::memory_order_release);
}

uint64_t launch_count() {
  const Session* session = plugin::current_session();
  return session == nullptr ? 0 : shared(session->header().gpu.launch_count).load();
}

void note_finished(uint64_t count, std::optional<uint64_t> stream) {
  Session* session = plugin::current_session();
  Ring* ring = session == nullptr || count == 0 ? nullptr : ring_of(*session);
  if (ring == nullptr) return;
  const uint32_t context = context_key(current_context());
  for (uint64_t number = count; number > count - std::min(count, format::kRecentLaunches);
       --number) {
    format::Launch& launch = (*ring)[number % kRingSize];
    if (shared(launch.number).load() != number || launch.context != context) continue;
    if (stream && launch.stream != *stream) continue;
    // A stream finishes its launches in order.
    if (shared(launch.is_finished).exchange(1) != 0 && stream) return;
  }
}

}  // namespace ranktrace::cuda
