#include "collectives/torch/native_module.h"

#include "collectives/torch/adapter_loader.h"
#include "collectives/torch/fallback_values.h"
#include "collectives/torch/process_groups.h"
#include "collectives/torch/waits.h"
#include "collectives/values/checks.h"
#include "common/hash.h"
#include "plugin/python/raises/lifetimes.h"

namespace ranktrace::collectives::torch {
namespace {

using plugin::python::api;
using plugin::python::none;
using plugin::python::Object;
using record::OperationKind;
namespace format = record::format;

common::Path torch_folder;

struct Setup {
  const char* name;
  OperationKind kind;
};

constexpr std::array kSetups{Setup{"init_process_group", OperationKind::init},
                             Setup{"new_group", OperationKind::new_group},
                             Setup{"split_group", OperationKind::new_group},
                             Setup{"shrink_group", OperationKind::new_group},
                             Setup{"reconfigure", OperationKind::new_group},
                             Setup{"destroy_process_group", OperationKind::finalize},
                             Setup{"destroy_group", OperationKind::free_group}};

Object* number(uint64_t value) { return api()->build("K", value); }
const void* address(uint64_t value) { return reinterpret_cast<const void*>(value); }

RankList ranks_in(Object* tuple) {
  RankList ranks(std::max<ssize_t>(api()->tuple_size(tuple), 0));
  for (size_t index = 0; index < ranks.span().size(); ++index) {
    ranks.span()[index] =
        static_cast<int32_t>(api()->as_long(api()->tuple_item(tuple, static_cast<ssize_t>(index))));
  }
  return ranks;
}

Object* start_world(Object* /*self*/, Object* arguments) {
  int rank = 0;
  int size = 0;
  const char* rendezvous = nullptr;
  if (api()->parse(arguments, "iiy", &rank, &size, &rendezvous) == 0) return nullptr;
  const bool valid = rank >= 0 && rank < size && size <= format::kMaxRanks;
  plugin::Session* session =
      valid ? plugin::become_rank(plugin::launch_as(rank, size, rendezvous)) : nullptr;
  if (session == nullptr) return number(0);
  session->note(format::kTorchFolder, torch_folder);
  if (adapter() == nullptr) {
    session->note(format::kTorchFallback);
    // Without the adapter, a loss scaler's overflow could not be told from a fault.
    values::turn_off();
  }
  plugin::python::watch_raises();
  begin_world(rank, size);
  return number(1);
}

Object* note_store(Object* /*self*/, Object* arguments) {
  const char* store = nullptr;
  if (api()->parse(arguments, "y", &store) == 0) return nullptr;
  if (plugin::Session* session = plugin::current_session())
    session->note(format::kStoreAddress, store);
  return none();
}

Object* has_adapter(Object* /*self*/, Object* /*arguments*/) {
  return number(adapter() == nullptr ? 0 : 1);
}

Object* begin_setup(Object* /*self*/, Object* arguments) {
  const char* name = nullptr;
  Object* members = nullptr;
  int by_all = 0;
  if (api()->parse(arguments, "sOp", &name, &members, &by_all) == 0) return nullptr;
  for (const Setup& setup : kSetups) {
    if (std::string_view(setup.name) != name) continue;
    const RankList ranks = ranks_in(members);
    Tag tag{.shape_digest = static_cast<uint32_t>(ranks.digest()), .kind = setup.kind};
    tag.send.count = static_cast<int64_t>(ranks.span().size());
    const Origin origin{record::Runtime::torch, setup.name, RANKTRACE_CALLER};
    return number(begin_operation(origin, by_all != 0 ? world() : nullptr, tag).number());
  }
  return number(0);
}

Object* describe_operator(Object* /*self*/, Object* arguments) {
  unsigned index = 0;
  if (api()->parse(arguments, "I", &index) == 0) return nullptr;
  if (index >= kSchemas.size()) return none();
  return api()->build("(ss)", kSchemas[index].operator_name,
                      record::name_of(kSchemas[index].kind).data());
}

Object* begin(Object* /*self*/, Object* arguments) {
  unsigned index = 0;
  uint64_t group = 0;
  Object* names = nullptr;
  Object* values = nullptr;
  int is_on_cpu = 0;
  if (api()->parse(arguments, "IKpOO", &index, &group, &is_on_cpu, &names, &values) == 0)
    return nullptr;
  if (index >= kSchemas.size()) return number(0);
  TagBuilder builder(kSchemas[index]);
  for (int position = 0; position < api()->tuple_size(names); ++position)
    builder.name_argument(position, api()->as_text(api()->tuple_item(names, position)));
  const Tag tag = builder.tag(FallbackValues(values));
  if (api()->has_error() != nullptr) return nullptr;
  return number(
      host().begin({kSchemas[index].name, address(group), is_on_cpu != 0, 0, false}, tag));
}

Object* offer_to_follow(Object* /*self*/, Object* /*arguments*/) {
  return number(adapter() != nullptr && adapter()->offer_to_follow() ? 1 : 0);
}

Object* advance(Object* /*self*/, Object* arguments) {
  uint64_t operation = 0;
  const char* name = nullptr;
  if (api()->parse(arguments, "Ks", &operation, &name) == 0) return nullptr;
  if (std::string_view(name) == "abandoned") host().abandon(operation);
  const auto* known = std::ranges::find(record::kStateNames, std::string_view(name));
  if (known == record::kStateNames.end()) return none();
  const auto state = static_cast<record::State>(known - record::kStateNames.begin());
  if (state == record::State::awaited) {
    note_wait_for(operation);
  } else {
    host().advance(operation, state);
  }
  return none();
}

Object* enclose(Object* /*self*/, Object* arguments) {
  uint64_t operation = 0;
  if (api()->parse(arguments, "K", &operation) == 0) return nullptr;
  return number(host().enclose_in(operation));
}

Object* add(Object* /*self*/, Object* arguments) {
  uint64_t group = 0;
  const char* name = nullptr;
  const char* label = nullptr;
  const char* cpu_back_end = nullptr;
  int rank = 0;
  int size = 0;
  Object* members = nullptr;
  int is_world = 0;
  int64_t time_limit = 0;
  if (api()->parse(arguments, "KsssiiOpL", &group, &name, &label, &cpu_back_end, &rank, &size,
                   &members, &is_world, &time_limit) == 0) {
    return nullptr;
  }
  add_process_group(
      {address(group), name, label, cpu_back_end, rank, size, is_world != 0, time_limit},
      ranks_in(members));
  if (adapter() != nullptr) adapter()->listen_to(reinterpret_cast<void*>(group));
  return none();
}

Object* remove(Object* /*self*/, Object* arguments) {
  uint64_t group = 0;
  if (api()->parse(arguments, "K", &group) == 0) return nullptr;
  remove_process_group(address(group));
  return none();
}

constexpr std::array<plugin::python::Method, 12> kMethods{{{"start_world", start_world},
                                                           {"note_store", note_store},
                                                           {"has_adapter", has_adapter},
                                                           {"begin_setup", begin_setup},
                                                           {"operator", describe_operator},
                                                           {"offer_to_follow", offer_to_follow},
                                                           {"begin", begin},
                                                           {"advance", advance},
                                                           {"enclose_in", enclose},
                                                           {"add_group", add},
                                                           {"remove_group", remove},
                                                           {nullptr, nullptr}}};

}  // namespace

const plugin::python::Method* native_methods() { return kMethods.data(); }

void set_torch_folder(std::string_view folder) { torch_folder = common::Path::of(folder); }

}  // namespace ranktrace::collectives::torch
