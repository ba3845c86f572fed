// The names by which metrics and events are matched with a job and with each other.
#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "analysis/model/record.h"
#include "common/settings.h"
#include "report/text/printable.h"

namespace ranktrace::watcher {

struct Label {
  std::string_view name;
  std::string value;
};

inline constexpr size_t kMaxLabelBytes = 128;

// Equal on all nodes of the job.
inline std::vector<Label> labels_of_job(const analysis::Record& rank) {
  const record::format::Identity& identity = rank.identity;
  std::vector<Label> labels{
      {"job_id", fmt::format("{:016x}", identity.job != 0 ? identity.job : identity.attempt)},
      {"job_name", report::printable(common::text_of(common::setting::kJob), kMaxLabelBytes)},
      {"slurm_job_id", report::printable(common::environment("SLURM_JOB_ID"), kMaxLabelBytes)}};
  std::erase_if(labels, [](const Label& label) { return label.value.empty(); });
  return labels;
}

}  // namespace ranktrace::watcher
