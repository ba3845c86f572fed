// Sorts records into the attempts of single nodes, and joins those into the latest job.
#pragma once

#include "analysis/model/job.h"

namespace ranktrace::analysis {

struct LatestJob {
  std::vector<Record*> records;           // With every copy of each.
  std::vector<const Record*> of_others;   // One of each other job or attempt, the latest first.
  std::vector<Record*> of_first_attempt;  // If the job's launchers have restarted it.
};

LatestJob find_latest_job(std::vector<Record>& records);

}  // namespace ranktrace::analysis
