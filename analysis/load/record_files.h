// Finds records in any tree of files, alone or in packs and bundles, and reads them on all cores.
#pragma once

#include <optional>
#include <span>

#include "analysis/load/flight/dump.h"
#include "analysis/load/progress.h"
#include "analysis/model/job.h"

namespace ranktrace::analysis {

struct FoundRecords {
  std::vector<Record> records;
  std::vector<flight::Dump> dumps;  // They are read only if there is no record.
  std::vector<UnreadableFile> unreadable;
  std::shared_ptr<const Resolved> resolved;
};

// Without a history, each record gets what its job can afford.
FoundRecords read_records(std::span<const std::string> paths, std::optional<uint32_t> history,
                          const Progress& progress);

struct NamedPack {
  std::string name;  // Its records get this as their path.
  std::string bytes;
};

// The same for packs that are in memory.
FoundRecords read_packs(std::vector<NamedPack> packs);

}  // namespace ranktrace::analysis
