#include "collectives/nccl/description.h"

#include "collectives/storage.h"
#include "collectives/values/checks.h"
#include "cuda/driver.h"

namespace ranktrace::collectives::nccl {
namespace {

using record::Storage;
using record::format::Buffer;

enum Side : uint8_t { kNone = 0, kOnce = 1, kPerRank = 2, kAtRootOnly = 4 };

struct Rule {
  Kind kind;
  uint8_t send;
  uint8_t receive;
};

constexpr std::array kRules{
    Rule{Kind::all_reduce, kOnce, kOnce},
    Rule{Kind::broadcast, kOnce | kAtRootOnly, kOnce},
    Rule{Kind::reduce, kOnce, kOnce | kAtRootOnly},
    Rule{Kind::all_gather, kOnce, kPerRank},
    Rule{Kind::reduce_scatter, kPerRank, kOnce},
    Rule{Kind::all_to_all, kPerRank, kPerRank},
    Rule{Kind::gather, kOnce, kPerRank | kAtRootOnly},
    Rule{Kind::scatter, kPerRank | kAtRootOnly, kOnce},
    Rule{Kind::send, kOnce, kNone},
    Rule{Kind::receive, kNone, kOnce},
};

Storage storage_by_driver(const void* address, uint64_t bytes) {
  switch (cuda::reach_of(address, bytes)) {
    case cuda::Reach::nothing: return Storage::unregistered;
    case cuda::Reach::start_only: return Storage::overrun;
    default: return Storage::present;
  }
}

[[gnu::always_inline]] inline Buffer describe_side(uint8_t side, const void* address,
                                                   const Arguments& arguments, const Group* group,
                                                   bool asks_driver) {
  const bool is_root = group != nullptr && group->own_rank == arguments.peer;
  if (side == kNone || ((side & kAtRootOnly) != 0 && !is_root)) return Tag{}.send;
  const auto index = static_cast<size_t>(arguments.datatype);
  const Datatype type = index < kDatatypes.size() ? kDatatypes[index] : Datatype{};
  const uint64_t ranks = (side & kPerRank) != 0 && group != nullptr ? group->size : 1;
  const auto count = static_cast<int64_t>(arguments.count * ranks);
  Storage storage = classify(count, address != nullptr);
  if (storage == Storage::present && asks_driver && type.size != 0) {
    storage = storage_by_driver(address, arguments.count * ranks * type.size);
  }
  return {count, type.size, type.element, storage, 0};
}

record::Reduction reduction_of(std::optional<int> code) {
  if (!code) return record::Reduction::none;
  const auto index = static_cast<size_t>(*code);
  return index < kReductions.size() ? kReductions[index] : record::Reduction::custom;
}

}  // namespace

Tag describe(const Arguments& arguments, const Group* group, bool asks_driver) {
  const Rule& rule = *std::find_if(kRules.begin(), kRules.end(),
                                   [&](const Rule& each) { return each.kind == arguments.kind; });
  Tag tag{.receive = describe_side(rule.receive, arguments.receive, arguments, group, asks_driver),
          .peer = arguments.peer,
          .kind = arguments.kind,
          .reduction = reduction_of(arguments.reduction),
          .flags = record::format::kNonBlocking};
  const bool in_place = arguments.send == arguments.receive && rule.send != kPerRank &&
                        rule.send != (kPerRank | kAtRootOnly) && tag.receive.count > 0;
  tag.send = describe_side(rule.send, arguments.send, arguments, group, asks_driver && !in_place);
  if (in_place && tag.send.storage != Storage::unused) tag.send.storage = Storage::in_place;
  // NCCL drops an empty collective, but sends an empty message.
  if (arguments.is_one_sided ||
      (arguments.count == 0 && tag.channel() == record::Channel::collective)) {
    tag.flags |= record::format::kLocal;
  }
  return tag;
}

Contents contents_of(const Arguments& arguments, const Tag& tag, const Group* group) {
  const auto index = static_cast<size_t>(arguments.datatype);
  if (values::checks() == values::ValueChecks::off || group == nullptr || group->size < 2 ||
      index >= kDatatypes.size())
    return {};
  const auto numbers = [&](bool is_wanted, const void* address, const Buffer& buffer) {
    const Storage storage =
        buffer.storage == Storage::in_place ? tag.receive.storage : buffer.storage;
    return is_wanted && storage == Storage::present
               ? common::Numbers{address, static_cast<uint64_t>(buffer.count) * buffer.element_size,
                                 kDatatypes[index].format}
               : common::Numbers{};
  };
  return {numbers(values::is_reduction(tag.kind), arguments.send, tag.send),
          numbers(values::checks() == values::ValueChecks::all, arguments.receive, tag.receive)};
}

}  // namespace ranktrace::collectives::nccl
