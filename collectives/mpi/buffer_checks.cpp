#include "collectives/mpi/buffer_checks.h"

#include <bit>

#include "collectives/values/checks.h"
#include "common/spin_lock.h"
#include "cuda/driver.h"
#include "plugin/stacks/loaded_modules.h"

namespace ranktrace::collectives::mpi {
namespace {

using values::Numbers;
using values::ValueChecks;

enum class Devices : uint8_t { none, cuda, other };

struct Expected {
  uint64_t number;
  Numbers result;
};

std::atomic<Devices> devices = Devices::none;
std::atomic<uint64_t> buffers_seen = 0;

// An operation whose entry has been displaced goes unchecked.
common::SpinLock lock;
std::array<Expected, 256> expected;

[[gnu::noinline]] void look_for_devices() {
  const auto has = [](std::string_view name) { return plugin::module_named(name).has_value(); };
  devices.store(has("libamdhip64.so") || has("libze_loader.so") ? Devices::other
                : has("libcuda.so")                             ? Devices::cuda
                                                                : Devices::none);
}

// MPI takes a GPU's memory too. A read of that may fault, or move managed pages to the host.
bool is_on_host(const void* address) {
  constexpr uint64_t kBuffersBetweenLooks = 4096;
  const uint64_t seen = buffers_seen.load(std::memory_order_relaxed) + 1;
  buffers_seen.store(seen, std::memory_order_relaxed);
  if (std::has_single_bit(seen) || seen % kBuffersBetweenLooks == 0) look_for_devices();
  const Devices known = devices.load(std::memory_order_relaxed);
  return known == Devices::none || (known == Devices::cuda && cuda::is_in_host_memory(address));
}

Numbers numbers_in(const void* address, const record::format::Buffer& buffer) {
  const common::NumberFormat format = values::format_of(buffer.element, buffer.element_size);
  // A long double has bytes that mean nothing.
  const bool is_plain = buffer.element >= record::Element::floating
                            ? format.is_floating()
                            : buffer.element != record::Element::unknown;
  if (address == nullptr || !is_plain || buffer.storage != record::Storage::present ||
      buffer.count <= 0)
    return {};
  return {address, static_cast<uint64_t>(buffer.count) * buffer.element_size, format};
}

[[gnu::noinline]] void expect_result(Future future, const Description& description) {
  const Tag& tag = description.tag();
  values::check_keys(future);
  const bool is_root =
      tag.kind == record::OperationKind::broadcast && description.plain_input() != nullptr;
  const Numbers result = is_root ? numbers_in(description.plain_input(), tag.send)
                                 : numbers_in(description.plain_output(), tag.receive);
  if (!values::has_common_result(tag) || result.bytes == 0 || !is_on_host(result.address)) return;
  const common::SpinLock::Hold hold(lock);
  expected[future.number() % expected.size()] = {future.number(), result};
}

}  // namespace

void check_buffers(Future future, const Description& description) {
  const Tag& tag = description.tag();
  const Group* group = description.group();
  // The job's own operator may give a NaN a meaning. The sides of an intercommunicator differ.
  if (values::checks() == ValueChecks::off || group == nullptr || group->size < 2 ||
      group->remote_members != 0 || tag.reduction == record::Reduction::custom)
    return;
  if (values::checks() == ValueChecks::all) expect_result(future, description);
  if (!values::is_reduction(tag.kind)) return;
  const bool is_in_place = tag.send.storage == record::Storage::in_place;
  const Numbers input = is_in_place ? numbers_in(description.plain_output(), tag.receive)
                                    : numbers_in(description.plain_input(), tag.send);
  if (input.format.is_floating() && is_on_host(input.address))
    values::check_input(future, 0, input, nullptr);
}

void check_result_of(Future future) {
  if (values::checks() != ValueChecks::all || future.number() == 0) return;
  Expected entry{};
  {
    const common::SpinLock::Hold hold(lock);
    Expected& slot = expected[future.number() % expected.size()];
    if (slot.number == future.number()) std::swap(entry, slot);
  }
  if (entry.number != 0) values::check_result(future, 0, entry.result, nullptr);
}

}  // namespace ranktrace::collectives::mpi
