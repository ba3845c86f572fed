#include "collectives/torch/adapter_loader.h"

#include <dlfcn.h>

#include "collectives/nccl/aborts.h"
#include "collectives/torch/process_groups.h"
#include "collectives/torch/waits.h"
#include "collectives/values/checks.h"
#include "common/adapter_cache.h"
#include "common/settings.h"
#include "common/timing.h"
#include "plugin/binding/lookup.h"
#include "plugin/pace.h"
#include "plugin/stacks/backward.h"

namespace ranktrace::collectives::torch {
namespace {

std::atomic<const Adapter*> loaded_adapter = nullptr;

uint64_t begin(const TorchCall& call, const Tag& tag) {
  const Origin origin{.runtime = record::Runtime::torch,
                      .name = call.name,
                      .caller = RANKTRACE_CALLER,
                      .part = call.part,
                      .is_in_background = call.is_in_background};
  return begin_operation(origin, find_process_group(call.process_group, call.is_on_cpu), tag)
      .number();
}

plugin::Ref name_part(std::string_view name) {
  constexpr size_t kMaxBytes = 200;
  plugin::Session* session = plugin::current_session();
  return session == nullptr
             ? 0
             : session->intern_text(common::slice(name, 0, kMaxBytes), record::Priority::spare);
}

// A back end checks a call's arguments before it counts the call. One that has got as far as NCCL
// or MPI is another matter, and so is a monitored barrier, which does all its work in the call.
void abandon(uint64_t number) {
  const plugin::Session* session = plugin::current_session();
  const auto* operation = session == nullptr ? nullptr : session->writer.find_operation(number);
  if (operation != nullptr && session->writer.position() == number &&
      operation->tag.channel() == record::Channel::collective &&
      operation->tag.kind != record::OperationKind::barrier &&
      common::now() - operation->start_time < timing::kSettledWait)
    return refuse(Future(number));
  Future(number).finish(false);
}

bool hand_over(uint64_t operation) {
  const record::Writer& writer = plugin::current_session()->writer;
  const auto* child = writer.find_operation(operation + 1);
  auto* parent = writer.find_operation(operation);
  if (parent == nullptr || child == nullptr || child->parent_distance != 1 ||
      child->state != record::State::untracked)
    return false;
  parent->stream = child->stream;
  record::shared(parent->tag.flags).fetch_or(record::format::kNonBlocking);
  return true;
}

// On a GPU, the checks are made on the NCCL calls within the operation.
WantedChecks begin_checks(uint64_t number, bool is_on_cpu) {
  const auto* operation = find_operation(Future(number));
  if (values::checks() == values::ValueChecks::off || operation == nullptr) return {};
  const bool checks_all = values::checks() == values::ValueChecks::all;
  if (checks_all) values::check_keys(Future(number));
  return {is_on_cpu && values::is_reduction(operation->tag.kind),
          is_on_cpu && checks_all && values::has_common_result(operation->tag)};
}

void note_scaler_update() {
  if (const plugin::Session* session = plugin::current_session())
    record::shared(session->header().values.scaler_updates).fetch_add(1);
}

constexpr Host kHost{
    begin,
    name_part,
    [](uint64_t operation) { return enclose_in(Future(operation)).number(); },
    [](uint64_t operation, record::State state) { Future(operation).advance(state); },
    abandon,
    note_work,
    note_wait_for,
    hand_over,
    nccl::note_torch_gives_up,
    plugin::note_optimizer_step,
    note_scaler_update,
    [](int64_t start) { plugin::note_pause(plugin::Pause::batch, start, RANKTRACE_CALLER); },
    begin_checks,
    [](uint64_t operation, uint32_t piece, const common::Numbers& numbers) {
      values::check_input(Future(operation), piece, numbers, nullptr);
    },
    [](uint64_t operation, uint32_t piece, const common::Numbers& numbers) {
      values::check_result(Future(operation), piece, numbers, nullptr);
    },
    values::enter_bucket,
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
