// Reports on the exceptions that ranks have caught and asked about.
#pragma once

#include "analysis/symbols/symbolizer.h"
#include "watcher/live/live_ranks.h"

namespace ranktrace::watcher {

void answer_questions(const std::string& folder, LiveRanks& ranks,
                      analysis::Symbolizer& symbolizer);

}  // namespace ranktrace::watcher
