// One attempt's file for the textfile collector of Prometheus's node exporter.
#pragma once

#include "watcher/fleet/outcome.h"

namespace ranktrace::watcher {

// `node` has this node's ranks, and at least one.
std::string render_metrics(const analysis::Job& node, const Outcome& outcome, bool is_running);

// Differs between jobs, attempts and nodes.
std::string metrics_file_name(const analysis::Job& node);

// Removes this user's files that no watcher has written for an hour.
void remove_stale_metrics(const std::string& folder);

}  // namespace ranktrace::watcher
