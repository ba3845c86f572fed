#include "analysis/load/records/gpu_reader.h"

#include <map>

#include "common/gpu_errors.h"
#include "common/timing.h"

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

// The few launches up to number `last`. A live rank goes on writing its ring, so a later one may
// refer to entries that we lack.
std::vector<Launch> read_launches(const format::Gpu& raw, uint64_t last, Arena& arena,
                                  LaterParts& later) {
  std::vector<Launch> launches;
  if (arena.is_none(raw.launches)) return launches;
  for (auto bytes = arena.entry(raw.launches, format::EntryKind::launches); !bytes.empty();) {
    const auto launch = take<format::Launch>(bytes);
    if (launch.number == 0 || last - launch.number >= format::kRecentLaunches) continue;
    if (!later.knows(launch.kind)) continue;
    launches.push_back({launch.number, launch.kind, launch.is_finished != 0,
                        arena.stack(arena.if_copied(launch.site)),
                        arena.stack(arena.if_copied(launch.kernel)),
                        arena.text(arena.if_copied(launch.kernel_name))});
  }
  sort_by(launches, &Launch::number);
  return launches;
}

std::vector<Launch> read_launches_before_halt(const format::Gpu& raw,
                                              std::span<const Operation> operations, Arena& arena,
                                              LaterParts& later) {
  const auto halt = std::ranges::find(operations, Start::not_yet, &Operation::start_on_gpu);
  if (halt == operations.end()) return {};
  const uint32_t since = static_cast<uint32_t>(raw.launch_count) - halt->launches;
  return read_launches(raw, raw.launch_count - since, arena, later);
}

std::vector<Checkpoint> read_checkpoints(format::Ref table, Arena& arena) {
  std::vector<Checkpoint> checkpoints;
  arena.for_each_item<format::Checkpoint>(
      table, format::EntryKind::checkpoints, [&](const format::Checkpoint& raw) {
        if (raw.time <= 0) return;
        checkpoints.push_back({raw.group, raw.sequence, raw.time, raw.in_group, raw.elsewhere,
                               raw.computing, arena.shared_text(arena.if_copied(raw.name)),
                               arena.stack(arena.if_copied(raw.site))});
      });
  sort_by(checkpoints, &Checkpoint::time);
  return checkpoints;
}

// Each collective that was timed stands for those up to the next.
std::vector<Checkpoint> checkpoints_from_samples(std::span<const Operation> operations) {
  std::vector<Checkpoint> checkpoints;
  std::map<uint64_t, uint32_t> by_group;
  uint32_t total = 0;
  for (const Operation& operation : operations) {
    if (!operation.has(format::kTimedOnGpu) || operation.state != State::completed) continue;
    const auto waited = static_cast<uint32_t>(
        (static_cast<uint64_t>(operation.end_time) - static_cast<uint64_t>(operation.start_time)) *
        format::kGpuTimingStride / common::kMillisecond);
    const uint32_t in_group = by_group[operation.group] += waited;
    total += waited;
    checkpoints.push_back({operation.group, operation.sequence, operation.end_time, in_group,
                           total - in_group, 0, std::make_shared<std::string>(operation.name),
                           operation.site});
  }
  return checkpoints;
}

}  // namespace

void infer_gpu_progress(Record& record) {
  Gpu& gpu = record.gpu;
  gpu.checkpoints = checkpoints_from_samples(record.operations);
  gpu.has_only_samples = true;
  if (gpu.last_failure && gpu.last_failure->kind == ErrorKind::nccl_error &&
      common::is_nccl_transport_error(gpu.last_failure->code))
    gpu.transport_failure = gpu.last_failure;
  for (const Operation& operation : record.operations) {
    if (operation.runtime != Runtime::nccl) continue;
    if (operation.state == State::completed && operation.tag.kind == OperationKind::init)
      gpu.birth_time = operation.end_time;
    if (operation.state == State::failed && gpu.give_up_time <= gpu.birth_time &&
        operation.end_time - operation.start_time >= timing::kSettledWait)
      gpu.give_up_time = operation.end_time;
  }
}

Gpu read_gpu(const format::Header& header, std::span<const Operation> operations, Arena& arena,
             LaterParts& later) {
  const format::Gpu& raw = header.gpu;
  const format::GpuProgress& progress = header.progress;
  Gpu gpu{.launch_count = raw.launch_count,
          .poll_time = raw.poll_time,
          .calls_under_way = header.watch.cuda_calls,
          .launches = read_launches(raw, raw.launch_count, arena, later),
          .launches_before_halt = read_launches_before_halt(raw, operations, arena, later),
          .checkpoints = read_checkpoints(progress.checkpoints, arena),
          .first_failure = arena.error(raw.first_failure),
          .last_failure = arena.error(raw.last_failure),
          .fault = arena.error(raw.fault),
          .oldest_unfinished = progress.oldest_unfinished,
          .give_up_time = progress.give_up_time,
          .birth_time = progress.birth_time,
          .nccl_poll_time = progress.nccl_poll_time,
          .nccl_warning = text_in(progress.nccl_warning),
          .transport_failure = arena.error(progress.transport_failure)};
  for (size_t index = 0; index < raw.devices.size(); ++index) {
    const format::Device& device = raw.devices[index];
    if (device.is_filled == 0) continue;
    gpu.devices.push_back({device.index, uuid_text(device.uuid), text_in(device.bus_id),
                           text_in(device.name), progress.health[index]});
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
