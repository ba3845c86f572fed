#include "cuda/cupti.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstring>

#include "common/files.h"
#include "cuda/devices.h"
#include "cuda/launches.h"
#include "cuda/modes.h"
#include "cuda/runtime_call.h"
#include "cuda/runtime_calls.h"
#include "plugin/notice.h"
#include "plugin/stacks/loaded_modules.h"

namespace ranktrace::cuda::cupti {
namespace {

enum class Effect : uint8_t { none, kernel, configured_kernel, graph, stream_sync, context_sync };

struct Call {
  std::string_view name;
  Purpose purpose;
  Effect effect = Effect::none;
};

// Every launch passes the driver, so the runtime's only count when they fail.
#define RANKTRACE_ROW(symbol, purpose) Call{#symbol, Purpose::purpose},
constexpr std::array kCalls{
    RANKTRACE_RUNTIME_CALLS(RANKTRACE_ROW, RANKTRACE_ROW, RANKTRACE_ROW)  //
    Call{"cudaLaunchKernel", Purpose::launch},
    Call{"cudaLaunchKernelExC", Purpose::launch},
    Call{"cudaLaunchCooperativeKernel", Purpose::launch},
    Call{"cudaGraphLaunch", Purpose::launch},
    Call{"cudaStreamBeginCapture", Purpose::work},
    Call{"cudaStreamEndCapture", Purpose::setup},
    Call{"cudaGraphInstantiate", Purpose::work},
    Call{"cudaGraphInstantiateWithFlags", Purpose::work},
    Call{"cudaStreamSynchronize", Purpose::setup, Effect::stream_sync},
    Call{"cudaStreamQuery", Purpose::poll, Effect::stream_sync},
    Call{"cudaDeviceSynchronize", Purpose::setup, Effect::context_sync},
    Call{"cuLaunchKernel", Purpose::launch, Effect::kernel},
    Call{"cuLaunchCooperativeKernel", Purpose::launch, Effect::kernel},
    Call{"cuLaunchKernelEx", Purpose::launch, Effect::configured_kernel},
    Call{"cuGraphLaunch", Purpose::launch, Effect::graph},
    Call{"cuStreamSynchronize", Purpose::setup, Effect::stream_sync},
    Call{"cuCtxSynchronize", Purpose::setup, Effect::context_sync},
    Call{"cuEventSynchronize", Purpose::setup},
    Call{"cuMemAlloc", Purpose::work},
    Call{"cuMemcpyHtoD", Purpose::work},
    Call{"cuMemcpyDtoH", Purpose::work},
    Call{"cuModuleLoadData", Purpose::work},
};

constexpr uint32_t kMaxCallbackId = 2048;

struct Subscribed {
  const Call* call;
  bool per_thread;
};
std::array<std::array<Subscribed, kMaxCallbackId>, 2> subscribed;

thread_local int depth = 0;
thread_local uint64_t launches_at_entry = 0;

template <typename Value>
Value read_at(const void* base, size_t offset) {
  Value value{};
  if (base != nullptr) std::memcpy(&value, static_cast<const char*>(base) + offset, sizeof(Value));
  return value;
}

Stream stream_of(Effect effect, const void* parameters) {
  switch (effect) {
    case Effect::kernel: return read_at<Stream>(parameters, kStreamOfKernelLaunch);
    case Effect::graph: return read_at<Stream>(parameters, kStreamOfGraphLaunch);
    case Effect::stream_sync: return read_at<Stream>(parameters, 0);
    case Effect::configured_kernel:
      return read_at<Stream>(read_at<const void*>(parameters, 0), kStreamOfConfig);
    default: return nullptr;
  }
}

void note_effect(const Subscribed& known, const CallbackData& data, const plugin::Caller& caller) {
  const Effect effect = known.call->effect;
  const uint64_t stream = stream_key(stream_of(effect, data.parameters), known.per_thread);
  if (effect == Effect::graph) {
    note_launch({record::LaunchKind::graph, stream}, caller);
  } else if (effect == Effect::kernel || effect == Effect::configured_kernel) {
    note_launch({record::LaunchKind::kernel, stream, nullptr, data.kernel}, caller);
  } else if (effect != Effect::none && depth == 0) {
    note_finished(launches_at_entry,
                  effect == Effect::stream_sync ? std::optional(stream) : std::nullopt);
  }
}

void on_call(void* /*data*/, int domain, uint32_t id, const void* details) {
  if (RuntimeCall::is_inside() || id >= kMaxCallbackId) return;
  if (domain != kDriverDomain && domain != kRuntimeDomain) return;
  const Subscribed& known = subscribed[domain - kDriverDomain][id];
  if (known.call == nullptr) return;
  const auto& data = *static_cast<const CallbackData*>(details);
  if (data.site == kAtEntry) {
    if (depth++ == 0) launches_at_entry = launch_count();
    return;
  }
  depth = std::max(depth - 1, 0);  // The call that started the driver had no callback at its entry.
  if (plugin::Session* session = plugin::current_session();
      session != nullptr && (session->header().features & record::format::kCupti) == 0) {
    session->note(record::format::kCupti);
  }
  const int result = data.result == nullptr ? kSuccess : *data.result;
  if (result == kSuccess) {
    note_effect(known, data, RANKTRACE_CALLER);
    if (depth == 0) note_success(known.call->purpose);
  } else if (depth == 0 && is_failure(result)) {
    note_failure({record::ErrorKind::cuda_error, known.call->name, result, known.call->purpose});
  }
}

void step_aside(std::string_view why, std::string_view detail = {}) {
  plugin::Launch launch = plugin::direct_launch().value_or(plugin::Launch{});
  if (launch.attempt_key == 0) launch.attempt_key = getppid();
  auto line = common::Text<512>::of("[ranktrace]: CUPTI mode is off: ", why);
  common::append_escaped(line, common::slice(detail, 0, 80));
  plugin::say_once(launch, plugin::Topic::cupti, line << '\n');
}

void* open_version(std::string_view folder, std::string_view version) {
  return dlopen(common::Path::of(folder, "libcupti.so.", version).c_str(), RTLD_NOW | RTLD_LOCAL);
}

// A second copy of CUPTI would not know of the first one's subscriber.
void* open_library() {
  if (const auto loaded = plugin::module_named("libcupti")) {
    return dlopen(loaded->name.data(), RTLD_NOW | RTLD_NOLOAD);
  }
  if (const auto runtime = plugin::module_named("libcudart.so.")) {
    const std::string_view file = common::base_name(runtime->name);
    constexpr size_t kVersionStart = sizeof "libcudart.so";
    const std::string_view major =
        common::slice(file, kVersionStart, file.find('.', kVersionStart));
    void* beside = open_version(common::Path::of(common::folder_of(runtime->name), '/'), major);
    return beside != nullptr ? beside : open_version("", major);
  }
  // A static runtime is at most as new as the driver.
  int version = 0;
  if (driver() != nullptr && driver()->driver_version != nullptr)
    driver()->driver_version(&version);
  for (int major = version / 1000; major >= 12; --major) {
    if (void* library = open_version("", common::Text<16>::of(major))) return library;
  }
  return nullptr;
}

struct Library {
  int (*subscribe)(void** subscriber, Callback, void* data);
  int (*subscribe_by_name)(void** subscriber, Callback, void* data, SubscriberParameters*);
  int (*enable)(uint32_t on, void* subscriber, int domain, uint32_t id);
  int (*name_of)(int domain, uint32_t id, const char** name);
};

void enable_calls(const Library& library, void* subscriber, int domain) {
  for (uint32_t id = 1; id < kMaxCallbackId; ++id) {
    const char* name = nullptr;
    if (library.name_of(domain, id, &name) != kSuccess || name == nullptr) continue;
    const auto* call = std::find_if(kCalls.begin(), kCalls.end(), [&](const Call& each) {
      return each.name == plain_name(name);
    });
    if (call == kCalls.end()) continue;
    subscribed[domain - kDriverDomain][id] = {call, common::contains(name, "_pt")};
    library.enable(1, subscriber, domain, id);
  }
}

void subscribe() {
  void* handle = open_library();
  const auto find = [&](const char* name) { return plugin::system_dlsym()(handle, name); };
  Library library{};
  if (handle == nullptr || !plugin::bind(library.subscribe, find("cuptiSubscribe")) ||
      !plugin::bind(library.enable, find("cuptiEnableCallback")) ||
      !plugin::bind(library.name_of, find("cuptiGetCallbackName"))) {
    return step_aside("the job's libcupti was not found; add its folder to LD_LIBRARY_PATH");
  }
  std::array<char, 128> holder{};
  SubscriberParameters parameters{sizeof parameters, "ranktrace", holder.data(), holder.size() - 1};
  void* subscriber = nullptr;
  const int result = plugin::bind(library.subscribe_by_name, find("cuptiSubscribe_v2"))
                         ? library.subscribe_by_name(&subscriber, on_call, nullptr, &parameters)
                         : library.subscribe(&subscriber, on_call, nullptr);
  if (result == kHasAnotherSubscriber) {
    return step_aside("the subscription is held by ",
                      holder[0] == '\0' ? "a profiler or debugger" : holder.data());
  }
  if (result != kSuccess) return step_aside("CUPTI gave error ", common::Text<16>::of(result));
  enable_calls(library, subscriber, kDriverDomain);
  enable_calls(library, subscriber, kRuntimeDomain);
}

}  // namespace

void explain_if_absent() {
  if (!modes().has_foreign_injection) return;
  step_aside("CUDA_INJECTION64_PATH is taken by ",
             common::base_name(common::environment("CUDA_INJECTION64_PATH")));
}

RANKTRACE_HOOK int hook_initialize_injection() asm("InitializeInjection");

int hook_initialize_injection() {
  static std::atomic<bool> has_run = false;
  if (modes().cupti && !has_run.exchange(true)) {
    const common::KeepErrno keep;
    subscribe();
    dlerror();
  }
  return 1;
}

}  // namespace ranktrace::cuda::cupti
