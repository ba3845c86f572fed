#include "cuda/value_checks.h"

#include <sys/mman.h>

#include <algorithm>

#include "common/files.h"
#include "common/settings.h"
#include "cuda/driver.h"
#include "cuda/value_kernel.h"
#include "plugin/monitor.h"

namespace ranktrace::cuda {
namespace {

using record::shared;

constexpr size_t kSlots = 4096;  // As many as the record has operations.
constexpr unsigned kThreads = 1024;
constexpr unsigned kMostBlocks = 128;
constexpr uint64_t kWordsOfThread = 16;  // A block more is worth it from so many on.

struct Slot {
  enum State : uint32_t { kFree, kLaunched, kCollected };

  uint32_t state;
  unsigned blocks;
  Check check;
};

// The memory is our own and is never freed, so a reset of the GPU cannot take it away.
struct Checker {
  Owner context;
  void* kernel;
  unsigned cells_of_slot;
  Cell* cells;
  uint64_t cells_on_device;
  uint64_t claimed;
  uint64_t collected;  // The monitor thread's alone.
  std::array<Slot, kSlots> slots;

  [[nodiscard]] std::span<Cell> cells_of(const Slot& slot) const {
    return {cells + (&slot - slots.data()) * cells_of_slot, slot.blocks};
  }
};

std::array<std::atomic<Checker*>, 16> checkers;
std::atomic<size_t> contexts_tried = 0;

void* map_zeros(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memory == MAP_FAILED ? nullptr : memory;
}

Checker* checker_of(Owner context) {
  for (size_t index = 0; index < std::min(contexts_tried.load(), checkers.size()); ++index) {
    Checker* checker = checkers[index].load(std::memory_order_acquire);
    if (checker != nullptr && checker->context == context) return checker;
  }
  return nullptr;
}

// Leaves the kernel null if any step fails.
void load(Checker& checker) {
  const Driver& calls = *driver();
  checker.cells_of_slot = common::value_checks() == common::ValueChecks::all ? kMostBlocks : 1;
  const size_t bytes = kSlots * checker.cells_of_slot * sizeof(Cell);
  checker.cells = static_cast<Cell*>(map_zeros(bytes));
  void* module = nullptr;
  // After a fork, the GPU would otherwise write to the child's copy.
  const bool is_loaded =
      checker.cells != nullptr && madvise(checker.cells, bytes, MADV_DONTFORK) == 0 &&
      calls.pin(checker.cells, bytes, kPinnedForAllGpus) == kSuccess &&
      calls.device_address(&checker.cells_on_device, checker.cells, 0) == kSuccess &&
      calls.load_module(&module, kValueKernel) == kSuccess &&
      calls.find_kernel(&checker.kernel, module, kValueKernelName) == kSuccess;
  if (!is_loaded) checker.kernel = nullptr;
}

Slot* claim_slot(Checker& checker) {
  uint64_t claimed = shared(checker.claimed).load();
  do {
    if (claimed - shared(checker.collected).load() >= kSlots) return nullptr;
  } while (!shared(checker.claimed).compare_exchange_weak(claimed, claimed + 1));
  return &checker.slots[claimed % kSlots];
}

bool collect(const Checker& checker, Slot& slot) {
  common::Scan scan;
  for (Cell& cell : checker.cells_of(slot)) {
    const uint64_t outcome = shared(cell.outcome).load(std::memory_order_acquire);
    if (outcome == 0) return false;
    scan.add({outcome >> 2, (outcome & 2U) != 0, static_cast<uint32_t>(cell.digest),
              static_cast<uint32_t>(cell.digest >> 32)});
  }
  std::ranges::fill(checker.cells_of(slot), Cell{});
  if (slot.blocks != 0) slot.check.take(slot.check.purpose, scan);
  return true;
}

// Streams overtake each other, so all slots up to the latest are looked at.
bool collect(Checker& checker) {
  const uint64_t claimed = shared(checker.claimed).load();
  for (uint64_t index = checker.collected; index < claimed; ++index) {
    Slot& slot = checker.slots[index % kSlots];
    uint32_t state = shared(slot.state).load(std::memory_order_acquire);
    if (state == Slot::kLaunched && collect(checker, slot)) state = Slot::kCollected;
    const bool is_oldest = state == Slot::kCollected && index == checker.collected;
    if (state == Slot::kCollected) shared(slot.state).store(is_oldest ? Slot::kFree : state);
    if (is_oldest) shared(checker.collected).store(index + 1);
  }
  return checker.collected != claimed;
}

}  // namespace

void prepare_checks() {
  const common::KeepErrno keep;
  const Driver* calls = driver();
  const auto context = current_context() == nullptr ? std::nullopt : owner_of(current_context());
  if (!context || checker_of(*context) != nullptr || calls->pin == nullptr ||
      calls->device_address == nullptr || calls->load_module == nullptr ||
      calls->find_kernel == nullptr || calls->launch == nullptr)
    return;
  const size_t index = contexts_tried.fetch_add(1);
  auto* checker =
      static_cast<Checker*>(index < checkers.size() ? map_zeros(sizeof(Checker)) : nullptr);
  // In any other mode, loading would break a graph capture.
  int mode = kRelaxedCaptureMode;
  if (checker == nullptr || calls->exchange_capture_mode(&mode) != kSuccess) return;
  checker->context = *context;
  load(*checker);
  calls->exchange_capture_mode(&mode);
  checkers[index].store(checker, std::memory_order_release);
}

void launch_check(const Track& track, const Check& check) {
  const common::KeepErrno keep;
  Checker* checker = checker_of(track.owner());
  if (checker == nullptr || checker->kernel == nullptr || current_context() != track.owner().handle)
    return;
  Slot* slot = claim_slot(*checker);
  if (slot == nullptr) return;
  common::Numbers numbers = check.numbers;
  const uint64_t words = (numbers.bytes + 7) / 8;
  uint64_t stride = check.is_whole ? 1 : (words + kThreads - 1) / kThreads;
  slot->blocks =
      std::clamp<uint64_t>(words / stride / (kThreads * kWordsOfThread), 1, checker->cells_of_slot);
  slot->check = check;
  const auto threads = static_cast<unsigned>(std::min<uint64_t>((words + 31) / 32 * 32, kThreads));
  uint64_t cells =
      checker->cells_on_device + (checker->cells_of(*slot).data() - checker->cells) * sizeof(Cell);
  std::array<void*, 7> arguments{
      &numbers.address,       &numbers.bytes,         &stride, &numbers.format.signs,
      &numbers.format.to_bad, &numbers.format.to_nan, &cells};
  if (driver()->launch(checker->kernel, slot->blocks, 1, 1, threads, 1, 1, 0, track.stream(),
                       arguments.data(), nullptr) != kSuccess)
    slot->blocks = 0;
  shared(slot->state).store(Slot::kLaunched, std::memory_order_release);
  plugin::keep_monitor_awake();
}

bool collect_checks() {
  bool has_more = false;
  for (const std::atomic<Checker*>& checker : checkers) {
    if (checker.load() != nullptr) has_more = collect(*checker.load()) || has_more;
  }
  return has_more;
}

}  // namespace ranktrace::cuda
