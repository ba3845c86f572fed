#include "collectives/torch/adapter_loader.h"

#include <dlfcn.h>

#include "collectives/torch/process_groups.h"
#include "collectives/torch/waits.h"
#include "common/adapter_cache.h"
#include "common/settings.h"
#include "plugin/binding/lookup.h"

namespace ranktrace::collectives::torch {
namespace {

std::atomic<const Adapter*> loaded_adapter = nullptr;

uint64_t begin(const char* name, const void* process_group, const Tag& tag) {
  const Origin origin{record::Runtime::torch, name, RANKTRACE_CALLER};
  return begin_operation(origin, find_process_group(process_group), tag).number();
}

constexpr Host kHost{
    begin,
    [](uint64_t operation) { return enclose_in(Future(operation)).number(); },
    [](uint64_t operation, record::State state) { Future(operation).advance(state); },
    note_work,
};

}  // namespace

const Host& host() { return kHost; }

void load_adapter(std::string_view torch_folder) {
  if (!common::is_on(common::setting::kTorchAdapter)) return;
  const common::Path path = common::adapter_path(torch_folder);
  if (!common::is_trusted_adapter(path)) return;
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  StartAdapter start = nullptr;
  if (library != nullptr && plugin::bind(start, dlsym(library, kStartAdapter))) {
    loaded_adapter.store(start(&kHost));
  }
  dlerror();
}

const Adapter* adapter() { return loaded_adapter.load(std::memory_order_acquire); }

}  // namespace ranktrace::collectives::torch
