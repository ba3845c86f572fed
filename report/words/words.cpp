#include "report/words/words.h"

#include <fmt/format.h>

#include "common/gpu_errors.h"

namespace ranktrace::report {

using record::Channel;
using record::Element;

namespace {

std::string name_part(const std::string& part) {
  constexpr std::string_view kGradient = "gradient ";
  return part.starts_with(kGradient)
             ? fmt::format("gradient reduction ({})", part.substr(kGradient.size()))
             : part;
}

std::string name_peer(const analysis::Group* group, const Operation& operation) {
  const int peer = group == nullptr ? -1 : global_peer(*group, operation.tag.peer);
  if (peer >= 0) return name_rank(peer);
  if (operation.tag.peer == format::kAnyPeer) return "any rank";
  return group != nullptr && group->has(format::kReachesOtherJob)
             ? fmt::format("process {} of its group", operation.tag.peer)
             : "an unknown rank";
}

std::string name_scope(const Record& rank, const analysis::Group& group) {
  using record::Object;
  if (group.object == Object::partitioned_messages) return " in partitions";
  if (group.object == Object::persistent_collective && group.maker) return " of " + *group.maker;
  return fmt::format(" on {} {}",
                     group.object == Object::communicator ? "group" : name_of(group.object),
                     name_group(rank, group.id));
}

}  // namespace

std::string name_ranks(std::span<const int> ranks) {
  constexpr size_t kFullLength = 36;  // A row may hold two lists, and must still show its place.
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (size_t first = 0; first < ranks.size();) {
    if (text.size() >= kFullLength)
      return fmt::format("{} and {} more", text, ranks.size() - first);
    size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    text += fmt::format("{}{}", first == 0 ? "" : ",", ranks[first]);
    if (last > first) text += fmt::format("-{}", ranks[last]);
    first = last + 1;
  }
  return text;
}

std::string name_hosts(std::span<const analysis::SilentHost> hosts) {
  constexpr size_t kMaxHosts = 4;
  if (hosts.size() == 1 && hosts.front().host.empty())
    return "the node or nodes of " + name_ranks(hosts.front().ranks);
  std::string text = hosts.size() == 1 ? "host " : "hosts ";
  for (size_t index = 0; index < std::min(hosts.size(), kMaxHosts); ++index) {
    const std::string& host = hosts[index].host;
    text += fmt::format("{}{} ({})", index == 0 ? "" : ", ",
                        host.empty() ? "of unknown name" : host, name_ranks(hosts[index].ranks));
  }
  return hosts.size() <= kMaxHosts ? text
                                   : fmt::format("{} and {} more", text, hosts.size() - kMaxHosts);
}

std::string name_group(const Record& rank, uint64_t group) {
  const analysis::Group* known = rank.find_group(group);
  if (known == nullptr) return {};
  return known->name.empty() ? fmt::format("{:04x}", group >> 48) : known->name;
}

std::string name_call(const Operation& operation) {
  return operation.name.empty() ? std::string(name_of(operation.tag.kind)) : operation.name;
}

std::string name_operation(const Record& rank, const Operation& operation) {
  std::string text = name_call(operation);
  const analysis::Group* group = rank.find_group(operation.group);
  if (operation.is_message() || operation.tag.kind == record::OperationKind::probe) {
    text +=
        (operation.channel() == Channel::send ? " to " : " from ") + name_peer(group, operation);
  } else if (record::is_one_sided(operation.tag.kind) && operation.tag.peer >= 0) {
    text += " with target " + name_peer(group, operation);
  } else if (operation.channel() == Channel::collective && operation.sequence != 0) {
    text += fmt::format(" #{}", operation.sequence);
  }
  if (group != nullptr && !group->has(format::kWorld)) text += name_scope(rank, *group);
  if (operation.part) text += " for " + name_part(*operation.part);
  if (operation.replay != 0) text += fmt::format(" in replay {} of a CUDA graph", operation.replay);
  return text;
}

std::string name_step(int64_t step) {
  std::string digits = std::to_string(step);
  const size_t sign = step < 0 ? 1 : 0;
  for (size_t end = digits.size(); end > sign + 3; end -= 3) digits.insert(end - 3, ",");
  return "step " + digits;
}

std::string name_element(const format::Buffer& buffer) {
  switch (buffer.element) {
    case Element::unknown: return fmt::format("{}-byte element", buffer.element_size);
    case Element::byte:
    case Element::boolean: return std::string(name_of(buffer.element));
    default: return fmt::format("{}{}", name_of(buffer.element), uint64_t{buffer.element_size} * 8);
  }
}

std::string describe_buffer(const format::Buffer& buffer) {
  if (buffer.storage == record::Storage::unused) return {};
  if (buffer.count <= 0) return std::string(name_of(buffer.storage));
  const std::string size = fmt::format("{} x {}", buffer.count, name_element(buffer));
  return buffer.storage == record::Storage::present
             ? size
             : fmt::format("{} ({})", size, name_of(buffer.storage));
}

std::string describe_missing_storage(const Operation& operation) {
  const bool is_send = operation.tag.send.storage == record::Storage::missing;
  const format::Buffer& buffer = is_send ? operation.tag.send : operation.tag.receive;
  const char* side = is_send ? "send " : "receive ";
  if (operation.tag.send.storage == record::Storage::in_place) side = "";
  if (buffer.count < 0) return fmt::format("its {}buffer is undefined", side);
  return fmt::format("its {}buffer has no storage for {} x {}", side, buffer.count,
                     name_element(buffer));
}

std::string name_cuda_error(int code) {
  const common::CudaError* known = common::find_cuda_error(code);
  if (known != nullptr) return std::string(known->name);
  return code == 0 ? "a CUDA error" : fmt::format("CUDA error {}", code);
}

std::string name_nccl_result(int code) {
  const auto& names = common::kNcclResultNames;
  const auto index = static_cast<size_t>(code);
  return index < names.size() ? std::string(names[index]) : fmt::format("NCCL error {}", code);
}

std::string name_failure(const Error& call) {
  if (call.kind == record::ErrorKind::nccl_error)
    return fmt::format("{} in {}", name_nccl_result(call.code), call.type);
  std::string name = name_cuda_error(call.code);
  if (call.purpose == record::Purpose::monitor) return name;
  return fmt::format("{}{} in {}", name, common::is_sticky(call.code) ? ", seen" : "", call.type);
}

}  // namespace ranktrace::report
