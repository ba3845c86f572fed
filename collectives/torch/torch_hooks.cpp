// The functions of torch that the plugin interposes, but for its waits.
#include "collectives/torch/adapter_loader.h"
#include "collectives/torch/native_module.h"
#include "collectives/torch/training.h"
#include "common/files.h"
#include "common/settings.h"
#include "plugin/failures/signals.h"
#include "plugin/identity/attempt.h"
#include "plugin/identity/process_facts.h"
#include "plugin/python/agent.h"
#include "plugin/python/raises/lifetimes.h"
#include "plugin/stacks/backward.h"
#include "plugin/stacks/loaded_modules.h"

namespace ranktrace::collectives::torch {
namespace {

namespace python = plugin::python;

constexpr const char* kExtractStorages = "_ZN3c106ivalue6Future15extractStoragesERKNS_6IValueE";
constexpr const char* kSetFetcher =
    "_ZN3c1020SetStackTraceFetcherESt8functionIFNSt7__cxx1112basic_stringIcSt11char_"
    "traitsIcESaIcEEEvEE";
constexpr const char* kSetFetcherOldAbi = "_ZN3c1020SetStackTraceFetcherESt8functionIFSsvEE";

#define RANKTRACE_RUN_COMM_HOOK "_ZN4c10d7Reducer13run_comm_hookERNS_10GradBucketE"
#define RANKTRACE_WAKE_AUTOGRAD "_ZN5torch8autograd6Engine30initialize_device_threads_poolEv"

constinit plugin::Real<OpaquePointer(void*, void*)> real_run_comm_hook(RANKTRACE_RUN_COMM_HOOK);
constinit plugin::Real<void(void*)> real_wake_autograd(RANKTRACE_WAKE_AUTOGRAD);
constinit plugin::Real<void*()> real_init_module("initModule");
constinit plugin::Real<OpaqueVector(const void*)> real_extract_storages(kExtractStorages);
constinit plugin::Real<void(void*)> real_set_fetcher(kSetFetcher);
constinit plugin::Real<void(void*)> real_set_fetcher_old_abi(kSetFetcherOldAbi);
bool guards_storage = false;
bool has_users_fetcher = false;

// The file of the module that holds `address`, if that is torch's Python binding.
std::string_view torch_python_at(const void* address) {
  const auto module = plugin::module_at(address);
  const bool is_torch = module && common::base_name(module->name) == "libtorch_python.so";
  return is_torch ? module->name : std::string_view();
}

void on_torch_loaded(std::string_view library) {
  const common::KeepErrno keep;
  const auto folder = plugin::absolute_path(common::folder_of(common::folder_of(library)));
  set_torch_folder(folder);
  if (const auto launch = plugin::direct_launch(); launch) {
    plugin::become_rank(*launch);
  } else if (plugin::ancestor_rank() != 0) {
    plugin::watch_signals();  // A worker's crash is evidence about its rank.
  }
  load_adapter(folder);
  guards_storage = adapter() != nullptr && common::is_on(common::setting::kStorageGuard);
  python::attach();
  if (python::api() == nullptr) return;
  python::watch_raises();
  python::add_native_module("_ranktrace_native_torch", native_methods());
  python::add_native_module("_ranktrace_native_training", training_methods());
  python::call("_ranktrace_torch", "install");
}

// torch's own fetcher symbolizes at every throw. Any fetcher of the user's stays.
void set_fetcher(plugin::Real<void(void*)>& real, void* fetcher, const void* caller) {
  const bool skips = plugin::process_facts().enabled && !torch_python_at(caller).empty() &&
                     common::is_on(common::setting::kLazyTorchStacks);
  if (!skips) {
    has_users_fetcher = true;
    real(fetcher);
  } else if (adapter() != nullptr && !has_users_fetcher) {
    adapter()->set_lazy_fetcher();
  }
}

}  // namespace

RANKTRACE_HOOK void* hook_init_module() asm("initModule");
RANKTRACE_HOOK OpaqueVector hook_extract_storages(const void* value) asm(
    "_ZN3c106ivalue6Future15extractStoragesERKNS_6IValueE");
RANKTRACE_HOOK void hook_set_fetcher(void* fetcher) asm(
    "_ZN3c1020SetStackTraceFetcherESt8functionIFNSt7__cxx1112basic_stringIcSt11char_"
    "traitsIcESaIcEEEvEE");
RANKTRACE_HOOK void hook_set_fetcher_old_abi(void* fetcher) asm(
    "_ZN3c1020SetStackTraceFetcherESt8functionIFSsvEE");

// Its result is no C type, so it cannot have C linkage.
[[gnu::visibility("default")]] OpaquePointer hook_run_comm_hook(void* reducer, void* bucket) asm(
    RANKTRACE_RUN_COMM_HOOK);
RANKTRACE_HOOK void hook_wake_autograd(void* engine) asm(RANKTRACE_WAKE_AUTOGRAD);

OpaquePointer hook_run_comm_hook(void* reducer, void* bucket) {
  if (adapter() == nullptr) return real_run_comm_hook.get()(reducer, bucket);
  return adapter()->run_comm_hook(reducer, bucket, real_run_comm_hook.get());
}

// Every backward pass calls this first, and unlike its callers it has kept its signature.
void hook_wake_autograd(void* engine) {
  if (plugin::Session* session = plugin::current_session())
    plugin::note_backward_call(*session, RANKTRACE_CALLER);
  real_wake_autograd(engine);
}

// torch._C calls this once, with the GIL held.
void* hook_init_module() {
  void* module = real_init_module();
  const auto library = torch_python_at(reinterpret_cast<const void*>(real_init_module.get()));
  if (module != nullptr && !library.empty() && plugin::process_facts().enabled) {
    on_torch_loaded(library);
  }
  return module;
}

OpaqueVector hook_extract_storages(const void* value) {
  return guards_storage ? adapter()->extract_storages(value, real_extract_storages.get())
                        : real_extract_storages(value);
}

void hook_set_fetcher(void* fetcher) {
  set_fetcher(real_set_fetcher, fetcher, __builtin_return_address(0));
}

void hook_set_fetcher_old_abi(void* fetcher) {
  set_fetcher(real_set_fetcher_old_abi, fetcher, __builtin_return_address(0));
}

}  // namespace ranktrace::collectives::torch
