#include "collectives/torch/training.h"

#include "collectives/torch/adapter_loader.h"
#include "collectives/torch/process_groups.h"
#include "collectives/values/checks.h"
#include "common/settings.h"

namespace ranktrace::collectives::torch {
namespace {

using plugin::python::api;
using plugin::python::none;
using plugin::python::Object;

Object* chosen_checks(Object* /*self*/, Object* /*arguments*/) {
  constexpr std::array kNames{"off", "sample", "all"};
  return api()->build("s", kNames[static_cast<size_t>(values::checks())]);
}

Object* training_steps(Object* /*self*/, Object* /*arguments*/) {
  const plugin::Session* session = plugin::current_session();
  return api()->build("K", session == nullptr ? 0 : session->header().interpreter.steps.count);
}

Object* name_parameter(Object* /*self*/, Object* arguments) {
  uint64_t tensor = 0;
  const char* name = nullptr;
  if (api()->parse(arguments, "Ks", &tensor, &name) == 0) return nullptr;
  if (adapter() != nullptr) adapter()->name_parameter(reinterpret_cast<const void*>(tensor), name);
  return none();
}

Object* check_replica(Object* /*self*/, Object* arguments) {
  uint64_t address = 0;
  unsigned model = 0;
  int is_on_cpu = 0;
  uint64_t stream = 0;
  Object* parameters = nullptr;
  if (api()->parse(arguments, "KIpKO", &address, &model, &is_on_cpu, &stream, &parameters) == 0)
    return nullptr;
  const Group* group = find_process_group(reinterpret_cast<const void*>(address), is_on_cpu != 0);
  if (group == nullptr || plugin::current_session() == nullptr) return none();
  std::optional<cuda::Track> track;
  if (is_on_cpu == 0 && track.emplace(reinterpret_cast<cuda::Stream>(stream)).is_captured())
    return none();
  values::ReplicaCheck check(*group, model, RANKTRACE_CALLER);
  for (ssize_t index = 0; index < api()->tuple_size(parameters); ++index) {
    const char* name = nullptr;
    uint64_t data = 0;
    uint64_t bytes = 0;
    if (api()->parse(api()->tuple_item(parameters, index), "sKK", &name, &data, &bytes) == 0)
      return nullptr;
    check.add(name, {reinterpret_cast<const void*>(data), bytes}, track ? &*track : nullptr);
  }
  return none();
}

constexpr std::array<plugin::python::Method, 5> kMethods{{{"chosen_checks", chosen_checks},
                                                          {"training_steps", training_steps},
                                                          {"name_parameter", name_parameter},
                                                          {"check_replica", check_replica},
                                                          {nullptr, nullptr}}};

}  // namespace

const plugin::python::Method* training_methods() { return kMethods.data(); }

}  // namespace ranktrace::collectives::torch
