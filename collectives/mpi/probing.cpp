#include "collectives/mpi/probing.h"

#include <utility>
#include "collectives/mpi/description.h"
#include "common/clock.h"
#include "common/timing.h"

namespace ranktrace::collectives::mpi {
namespace {

struct OpenProbe {
  Probe probe{};
  Future future;
};

// The last stands for all further ones, as a wildcard.
constinit thread_local std::array<OpenProbe, 4> open_probes{};
thread_local uint64_t position_when_begun = 0;
thread_local int64_t probing_since = 0;

}  // namespace

void note_vain_probe(const Origin& origin, const Probe& probe) {
  const record::Writer& writer = plugin::current_session()->writer;
  const int64_t now = common::roughly_now();
  note_poll(now);
  if (const uint64_t position = writer.position();
      std::exchange(position_when_begun, position) != position)
    probing_since = now;
  const std::span open(open_probes.data(), open_probe_count);
  if (now - probing_since < timing::kProbingIsWaiting || open.size() == open_probes.size() ||
      std::ranges::find(open, probe, &OpenProbe::probe) != open.end())
    return;

  const bool is_last = open.size() + 1 == open_probes.size();
  Description description(record::OperationKind::probe, find_communicator(probe.communicator));
  description.peer(is_last ? abi().any_source : probe.source, is_last ? -1 : probe.tag)
      .with(record::format::kNonBlocking);
  const Future future = begin_operation(origin, description.group(), description.tag());
  future.advance(record::State::awaited);
  open_probes[open_probe_count++] = {probe, future};
  position_when_begun = writer.position();
}

void complete_open_probes() {
  for (const OpenProbe& open : std::span(open_probes.data(), std::exchange(open_probe_count, 0)))
    open.future.finish(true);
  position_when_begun = 0;
}

}  // namespace ranktrace::collectives::mpi
