// Part of the NCCL test double: loads a profiler plugin as NCCL does, and speaks its version.
#include "profiler_host.h"

#include <dlfcn.h>
#include <strings.h>

#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string>

namespace nccl_double {
namespace {

std::mutex plugin_mutex;
int users = 0;
bool gave_up = false;
void* library = nullptr;
const PluginV4* v4 = nullptr;
const PluginV5* v5 = nullptr;  // Or a later one: they only add events and trailing fields.
int event_mask = 0;            // One for the process. The plugin may change it at any time.

// 4 imitates NCCL 2.27.
int newest_version() {
  const char* limit = std::getenv("NCCL_DOUBLE_PROFILER_VERSION");
  return limit != nullptr ? std::atoi(limit) : 7;
}

void* open_library() {
  const char* setting = std::getenv("NCCL_PROFILER_PLUGIN");
  if (setting == nullptr || *setting == '\0') return dlopen("libnccl-profiler.so", RTLD_NOW);
  if (strcasecmp(setting, "none") == 0) return nullptr;
  if (strcasecmp(setting, "STATIC_PLUGIN") == 0) return dlopen(nullptr, RTLD_NOW);
  if (void* handle = dlopen(setting, RTLD_NOW)) return handle;
  if (std::strchr(setting, '/') != nullptr) return nullptr;
  return dlopen(("libnccl-profiler-" + std::string(setting) + ".so").c_str(), RTLD_NOW);
}

void unload() {
  if (library != nullptr) dlclose(library);
  library = nullptr;
  v4 = nullptr;
  v5 = nullptr;
}

bool load() {
  library = open_library();
  for (int version = newest_version(); library != nullptr && version >= 4; --version) {
    const void* table = dlsym(library, ("ncclProfiler_v" + std::to_string(version)).c_str());
    if (table == nullptr) continue;
    if (version == 4) {
      v4 = static_cast<const PluginV4*>(table);
    } else {
      v5 = static_cast<const PluginV5*>(table);
    }
    return true;
  }
  unload();
  return false;
}

void discard_log(int, unsigned long, const char*, int, const char*, ...) {}

void* start_v4(void* context, const EventV5& event) {
  // NCCL's translation starts from an uninitialised structure.
  EventV4 old;
  std::memset(&old, 0xa5, sizeof old);
  old.type = static_cast<uint8_t>(event.type);
  old.parent = event.parent;
  old.rank = event.rank;
  switch (event.type) {
    case kGroup: break;
    case kKernelCh: old.kernel_ch = event.kernel_ch; break;
    case kColl:
      old.coll = event.coll.fields;
      old.parent = event.coll.group;
      break;
    case kP2p:
      old.p2p = event.p2p.fields;
      old.parent = event.p2p.group;
      // That translation leaves this field out, as of 2.30.7.
      if (newest_version() > 4) old.p2p.channels = 0xa5;
      break;
    default: return nullptr;
  }
  void* handle = nullptr;
  v4->start(context, &handle, &old);
  return handle;
}

}  // namespace

void Profiler::attach(uint64_t hash, const char* name, int size, int rank) {
  const std::lock_guard lock(plugin_mutex);
  if (users == 0 && (gave_up || !load())) {
    gave_up = true;
    return;
  }
  const int result = v5 != nullptr
                         ? v5->init(&context_, hash, &event_mask, name, 1, size, rank, discard_log)
                         : v4->init(&context_, &event_mask, name, hash, 1, size, rank, discard_log);
  attached_ = result == 0;
  if (attached_) ++users;
  if (users == 0) unload();
}

void Profiler::detach() {
  const std::lock_guard lock(plugin_mutex);
  if (!attached_) return;
  attached_ = false;
  if (context_ != nullptr) (v5 != nullptr ? v5->finalize : v4->finalize)(context_);
  if (--users == 0) unload();
}

int Profiler::mask() const {
  return attached_ ? __atomic_load_n(&event_mask, __ATOMIC_RELAXED) : 0;
}

void* Profiler::start(const EventV5& event) const {
  if (!attached_) return nullptr;
  if (v4 != nullptr) return start_v4(context_, event);
  struct {
    EventV5 event;
    char later_fields[64];
  } padded{event, {}};
  void* handle = nullptr;
  v5->start(context_, &handle, &padded.event);
  return handle;
}

void Profiler::record(void* handle, State state, StateArguments* arguments) {
  if (handle == nullptr || library == nullptr) return;
  (v5 != nullptr ? v5->record : v4->record)(handle, state, arguments);
}

void Profiler::stop(void* handle) {
  if (handle == nullptr || library == nullptr) return;
  (v5 != nullptr ? v5->stop : v4->stop)(handle);
}

}  // namespace nccl_double
