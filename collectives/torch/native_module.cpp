#include "collectives/torch/native_module.h"

#include "collectives/torch/adapter_loader.h"
#include "collectives/torch/process_groups.h"
#include "collectives/torch/schemas.h"
#include "common/hash.h"

namespace ranktrace::collectives::torch {
namespace {

using plugin::python::api;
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
                             Setup{"destroy_process_group", OperationKind::finalize},
                             Setup{"destroy_group", OperationKind::free_group}};

Object* none() { return api()->build(""); }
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
  if (adapter() == nullptr) session->note(format::kTorchFallback);
  begin_world(rank, size);
  return number(1);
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

Object* schemas(Object* /*self*/, Object* arguments) {
  unsigned index = 0;
  if (api()->parse(arguments, "I", &index) == 0) return nullptr;
  if (index >= kSchemas.size()) return none();
  const Schema& schema = kSchemas[index];
  return api()->build("(ssi)", schema.operator_name, record::name_of(schema.kind).data(),
                      schema.uneven ? 1 : 0);
}

Object* begin(Object* /*self*/, Object* arguments) {
  unsigned index = 0;
  uint64_t group = 0;
  Tag tag;
  const auto word = [](auto& field) { return reinterpret_cast<unsigned char*>(&field); };
  if (api()->parse(arguments, "IK(LIbb)(LIbb)iib(IIII)Ibb", &index, &group, &tag.send.count,
                   &tag.send.element_size, word(tag.send.element), word(tag.send.storage),
                   &tag.receive.count, &tag.receive.element_size, word(tag.receive.element),
                   word(tag.receive.storage), &tag.peer, &tag.message_tag, &tag.dimensions,
                   tag.shape.data(), &tag.shape[1], &tag.shape[2], &tag.shape[3], &tag.shape_digest,
                   word(tag.reduction), &tag.flags) == 0) {
    return nullptr;
  }
  if (index >= kSchemas.size()) return number(0);
  tag.kind = kSchemas[index].kind;
  return number(host().begin(kSchemas[index].name, address(group), tag));
}

Object* advance(Object* /*self*/, Object* arguments) {
  uint64_t operation = 0;
  unsigned char state = 0;
  if (api()->parse(arguments, "Kb", &operation, &state) == 0) return nullptr;
  host().advance(operation, static_cast<record::State>(state));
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
  Object* members = nullptr;
  int is_world = 0;
  if (api()->parse(arguments, "KssOp", &group, &name, &label, &members, &is_world) == 0) {
    return nullptr;
  }
  add_process_group(address(group), name, label, ranks_in(members), is_world != 0);
  return none();
}

Object* remove(Object* /*self*/, Object* arguments) {
  uint64_t group = 0;
  if (api()->parse(arguments, "K", &group) == 0) return nullptr;
  remove_process_group(address(group));
  return none();
}

constexpr std::array<plugin::python::Method, 10> kMethods{{{"start_world", start_world},
                                                           {"has_adapter", has_adapter},
                                                           {"begin_setup", begin_setup},
                                                           {"schema", schemas},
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
