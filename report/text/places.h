// Where each rank is, or was last seen, with its stack as text.
#pragma once

#include <map>
#include <string>

#include "analysis/graph/wait_graph.h"
#include "report/names.h"
#include "report/text/styled.h"

namespace ranktrace::report {

// For a rank that waits in no operation: "outside any operation, after barrier #3", or its fate.
std::string describe_idle(const analysis::Actor& thread);

struct Place {
  std::string heading;  // "in barrier #4"; empty for a rank with a stack outside any operation.
  Text stack;
};

class Places {
 public:
  // A live rank's snapshot counts as current if it was taken since `asked`.
  Places(analysis::Symbolizer& symbolizer, bool full, int64_t asked = INT64_MAX)
      : symbolizer_(symbolizer), full_(full), asked_(asked) {}

  Place of(const analysis::Record& rank);

 private:
  const Text& render_stack(const analysis::Record& rank, const analysis::Stack* stack);
  Text render_thread(const analysis::Record& rank, const analysis::Snapshot& snapshot);
  Text render_snapshot(const analysis::Record& rank, const analysis::Snapshot& snapshot);

  analysis::Symbolizer& symbolizer_;
  bool full_;
  int64_t asked_;
  std::map<std::tuple<const analysis::Stack*, std::string_view, std::string_view>, Text> known_;
};

}  // namespace ranktrace::report
