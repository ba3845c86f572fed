#include "analysis/load/records/gpu_reader.h"

namespace ranktrace::analysis {
namespace {

std::string uuid_text(const std::array<uint8_t, 16>& bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text = "GPU";
  for (size_t index = 0; index < bytes.size(); ++index) {
    if (index == 0 || (index >= 4 && index <= 10 && index % 2 == 0)) text += '-';
    text += {kDigits[bytes[index] / 16], kDigits[bytes[index] % 16]};
  }
  return text;
}

template <typename Item, typename Key>
void sort_by(std::vector<Item>& items, Key Item::*key) {
  std::sort(items.begin(), items.end(),
            [&](const Item& left, const Item& right) { return left.*key < right.*key; });
}

// A live rank goes on writing its ring, so a later launch may refer to entries that we lack.
std::vector<Launch> read_launches(const format::Gpu& raw, Arena& arena, LaterParts& later) {
  std::vector<Launch> launches;
  if (arena.is_none(raw.launches)) return launches;
  for (auto bytes = arena.entry(raw.launches, format::EntryKind::launches); !bytes.empty();) {
    const auto launch = take<format::Launch>(bytes);
    if (launch.number == 0 || launch.number > raw.launch_count) continue;
    if (!later.knows(launch.kind)) continue;
    launches.push_back({launch.number, launch.kind, launch.is_finished != 0,
                        arena.stack(arena.if_copied(launch.site)),
                        arena.stack(arena.if_copied(launch.kernel)),
                        arena.text(arena.if_copied(launch.kernel_name))});
  }
  sort_by(launches, &Launch::number);
  return launches;
}

}  // namespace

Gpu read_gpu(const format::Gpu& raw, Arena& arena, LaterParts& later) {
  Gpu gpu{.launch_count = raw.launch_count,
          .poll_time = raw.poll_time,
          .launches = read_launches(raw, arena, later),
          .first_failure = arena.error(raw.first_failure),
          .last_failure = arena.error(raw.last_failure),
          .fault = arena.error(raw.fault)};
  for (const format::Device& device : raw.devices) {
    if (device.is_filled == 0) continue;
    gpu.devices.push_back(
        {device.index, uuid_text(device.uuid), text_in(device.bus_id), text_in(device.name)});
  }
  for (const format::DriverMessage& message : raw.driver_log) {
    if (message.time > 0) gpu.driver_log.push_back({message.time, text_in(message.text)});
  }
  std::copy_if(raw.xids.begin(), raw.xids.end(), std::back_inserter(gpu.xids),
               [](const format::Xid& xid) { return xid.time > 0; });
  sort_by(gpu.driver_log, &DriverMessage::time);
  sort_by(gpu.xids, &format::Xid::time);
  return gpu;
}

}  // namespace ranktrace::analysis
