#include "cuda/devices.h"

#include <algorithm>

#include "common/files.h"
#include "cuda/cupti.h"
#include "record/live/live_folder.h"

namespace ranktrace::cuda {
namespace {

using record::shared;
namespace format = record::format;

thread_local Context noted_context = nullptr;
thread_local int noted_device = -1;
std::atomic<uint64_t> devices_seen = 0;
std::atomic<uint32_t> devices_listed = 0;
std::atomic<uint32_t> messages_logged = 0;

// The driver may call this on any thread, and forbids CUDA calls in it.
void log_message(void* /*data*/, int level, char* message, size_t length) {
  plugin::Session* session = plugin::current_session();
  if (session == nullptr || level != kErrorLogLevel || message == nullptr) return;
  auto& log = session->header().gpu.driver_log;
  format::DriverMessage& slot = log[messages_logged.fetch_add(1) % log.size()];
  shared(slot.time).store(0);
  slot.text = {};
  std::copy_n(message, std::min(length, slot.text.size()), slot.text.data());
  shared(slot.time).store(common::now());
}

void list_device(plugin::Session& session, const Driver& calls, int index) {
  const common::KeepErrno keep;
  auto& devices = session.header().gpu.devices;
  const uint32_t place = devices_listed.fetch_add(1);
  if (place >= devices.size()) return;
  format::Device& device = devices[place];
  device.index = index;
  calls.device_bus_id(device.bus_id.data(), device.bus_id.size(), index);
  calls.device_name(device.name.data(), device.name.size(), index);
  if (calls.device_uuid != nullptr) calls.device_uuid(device.uuid.data(), index);
  shared(device.is_filled).store(1);
  record::ring_bell(session.folder);  // The watcher listens for this GPU's Xid events.

  if (place != 0) return;
  void* handle = nullptr;
  if (calls.register_log_callback != nullptr) {
    calls.register_log_callback(log_message, nullptr, &handle);
  }
  cupti::explain_if_absent();
}

}  // namespace

Context note_current_device(plugin::Session& session) {
  Context context = current_context();
  if (context == nullptr || context == noted_context) return context;
  int index = 0;
  if (driver()->context_device(&index) != kSuccess) return context;
  noted_context = context;
  noted_device = index;
  const uint64_t bit = uint64_t{1} << (index & 63);
  if ((devices_seen.load() & bit) == 0 && (devices_seen.fetch_or(bit) & bit) == 0) {
    list_device(session, *driver(), index);
  }
  return context;
}

int last_device_of_thread() { return noted_device; }

}  // namespace ranktrace::cuda
