// Prints records as a bundle, with all that a report would look up in binaries and source files.
#pragma once

#include <set>

#include "analysis/load/records/reader.h"
#include "analysis/symbols/symbolizer.h"
#include "record/bundle/pack.h"

namespace ranktrace::cli {

class BundleWriter {
 public:
  // Without `resolves`, the bundle holds no name and no source line but those in the records.
  BundleWriter(uint32_t history, bool resolves);

  // A record, a pack, or the bundle with other nodes' summaries. Throws record::ReadError.
  void add_file(const std::string& path);

  void flush();

 private:
  void add_pack(const std::string& path);
  void add_loaded_record();
  void resolve(const analysis::Record& rank);

  uint32_t history_;
  bool resolves_;
  record::Image image_;
  analysis::Reader reader_;
  record::PackWriter pack_;
  analysis::Resolved resolved_;
  analysis::Symbolizer symbolizer_{true};
  std::set<const analysis::Stack*> seen_stacks_;  // The reader keeps them alive.
};

}  // namespace ranktrace::cli
