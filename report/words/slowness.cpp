#include "report/words/slowness.h"

#include <fmt/format.h>

#include <cmath>

#include "common/clock.h"
#include "report/words/words.h"

namespace ranktrace::report {
namespace {

using analysis::Cause;

double in_seconds(int64_t time) { return static_cast<double>(time) / common::kSecond; }

std::string what_slowed(const Finding& finding, Cause cause) {
  const bool is_one = finding.culprits.size() == 1;
  switch (cause) {
    case Cause::stage:
      return fmt::format("{} the slowest stage of a pipeline", is_one ? "is" : "are");
    case Cause::host:
      return fmt::format("kept arriving last, as did everything on host {}", finding.witness->host);
    case Cause::garbage_collection:
      return "kept arriving last because of Python's garbage collector";
    case Cause::data_loader:
      return fmt::format("kept arriving last because of {} data loader", is_one ? "its" : "their");
    default: return "kept arriving last";
  }
}

}  // namespace

Claim claim_of(const Job& /*job*/, const Finding& finding, const analysis::found::Straggler& what) {
  const std::string time =
      fmt::format("{:.1f} s ({:.0f}%)", in_seconds(what.cost),
                  std::floor(100 * in_seconds(what.cost) / in_seconds(what.span)));
  const std::string cost = "which cost the job " + time;
  if (what.extra_computing) {
    return {.text = fmt::format("kept arriving last because of a slow {}, {} over {} collectives",
                                what.is_gpu_slow() ? "GPU" : "host", cost, what.collectives),
            .notes = {fmt::format("of that time, {:.1f} s went on its GPU and {:.1f} s on its host",
                                  in_seconds(*what.extra_computing),
                                  in_seconds(what.cost - *what.extra_computing))},
            .ends_in_aside = true};
  }
  if (!finding.culprits.empty())
    return {.text = fmt::format("{}, which held the others up for {}",
                                what_slowed(finding, what.cause), time),
            .ends_in_aside = true};
  return {.text = fmt::format("no rank is steadily slow, but the job is held up by {}, {}",
                              name_cause({what.cause, 0, {}, finding.witness, finding.operation}),
                              cost),
          .ends_in_aside = true};
}

std::string name_cause(const analysis::Loss& loss) {
  const std::string ranks = loss.ranks.empty() ? "one rank after another" : name_ranks(loss.ranks);
  switch (loss.cause) {
    case Cause::rank: return "extra work on " + ranks;
    case Cause::host: return fmt::format("the slow host {} ({})", loss.witness->host, ranks);
    case Cause::stage: return "the slow pipeline stage of " + ranks;
    case Cause::uneven_work: return "uneven work that moves from rank to rank";
    case Cause::garbage_collection: return "Python's garbage collector on " + ranks;
    case Cause::data_loader: return "the data loader on " + ranks;
    case Cause::transfer:
      return loss.call == nullptr ? "slow transfers"
                                  : fmt::format("slow transfers in {} on group {}", loss.call->name,
                                                name_group(*loss.witness, loss.call->group));
    case Cause::busy_cores: break;
  }
  return "ranks that wait for a core of their host";
}

std::string_view advice_on_cause(Cause cause) {
  switch (cause) {
    case Cause::stage:
      return "move layers from that stage to the others; the last one also computes the loss";
    case Cause::uneven_work:
      return "give the ranks batches of equal cost, as by packing sequences or grouping them by "
             "length";
    case Cause::garbage_collection:
      return "call gc.freeze() after the set-up, or gc.disable() and then gc.collect() at the same "
             "step on all ranks";
    case Cause::data_loader: return "give the DataLoader more workers, or faster storage";
    case Cause::transfer:
      return "look at the network of that group's hosts, and for other jobs on it";
    default: return {};
  }
}

}  // namespace ranktrace::report
