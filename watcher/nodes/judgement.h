// Turns jobs and findings into the plain summaries that the coordinator goes by.
#pragma once

#include "analysis/rules/finding.h"
#include "watcher/nodes/coordinator/summaries.h"

namespace ranktrace::watcher::nodes {

// `job` has at least one rank.
Judgement summarize_job(const analysis::Job& job, const analysis::Finding& finding);

NodeSummary summarize_node(const analysis::Job& node, const analysis::Finding& finding);
std::vector<RankWait> list_waits(const analysis::Job& node);

}  // namespace ranktrace::watcher::nodes
