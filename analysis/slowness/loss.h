// A part of the time that a job loses to imbalance.
#pragma once

#include <array>

#include "analysis/model/record.h"

namespace ranktrace::analysis {

enum class Cause {
  rank,   // Some ranks have more to do, or are slower at it.
  host,   // They are all the ranks of some hosts.
  stage,  // Or of a pipeline's stage.
  uneven_work,
  garbage_collection,
  data_loader,
  transfer,
  busy_cores,  // Ranks take turns on too few cores.
};

constexpr std::string_view name_of(Cause cause) {
  constexpr std::array kCauses{
      "rank",        "host",     "stage",     "uneven_work", "garbage_collection",
      "data_loader", "transfer", "busy_cores"};
  return kCauses.at(static_cast<size_t>(cause));
}

struct Loss {
  Cause cause = Cause::rank;
  double time = 0;  // In nanoseconds.
  RankSet ranks;    // Empty if it moves from rank to rank.

  // Where it shows most: in the work before this call, or with `site` at that.
  const Record* witness = nullptr;
  const Operation* call = nullptr;
  const Stack* site = nullptr;
};

}  // namespace ranktrace::analysis
