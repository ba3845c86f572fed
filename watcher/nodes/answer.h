// Puts a node's records into the shared folder. Each function returns false if it could not.
#pragma once

#include "analysis/model/job.h"

namespace ranktrace::watcher {

struct Answer {
  std::string job_folder;
  int node_name = 0;
  uint32_t round = 0;
};

// One small file, with each rank's last operations.
bool publish_recent_operations(const Answer& answer, const analysis::Job& node);

// One file for each record.
bool publish_whole_records(const Answer& answer, const analysis::Job& node);

void withdraw_recent_operations(const Answer& answer);

// Whether the job was put together from such answers.
bool spans_nodes(const analysis::Job& job);

}  // namespace ranktrace::watcher
