// Makes one job of the records under some paths.
#pragma once

#include <optional>
#include <span>

#include "analysis/load/record_files.h"
#include "analysis/model/job.h"

namespace ranktrace::analysis {

struct LoadOptions {
  std::optional<uint32_t> history;  // Operations of each rank; else what the job's size affords.
  uint32_t round = 0;  // A node that has not answered it is silent. 0: the latest that any has.
  Progress progress;
};

// The latest job under the paths: of records, or else of Flight Recorder dumps. It has no ranks if
// neither could be read.
Job load_job(std::span<const std::string> paths, const LoadOptions& options = {});

// The same for what has been read already.
Job job_from(FoundRecords found, uint32_t round = 0);

// For a job whose nodes have all been asked: its missing ranks are on nodes that did not answer.
void count_missing_as_silent(Job& job);

// The latest job among these records.
Job assemble_job(std::vector<Record> records, uint32_t round = 0);

// A live record that no watcher has kept up may belong to a process that is long gone.
bool is_gone_from_this_node(const format::Identity& identity);

// Reads the whole of these ranks' saved records, if only their ends were read. A record whose seal
// is broken is dropped. False if nothing has changed.
bool read_whole_records(Job& job, std::span<const int> ranks);

}  // namespace ranktrace::analysis
