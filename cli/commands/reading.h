// What the subcommands that read records share.
#pragma once

#include "analysis/rules/diagnose.h"
#include "cli/commands/commands.h"

namespace ranktrace::cli {

// Warns about each file that cannot be read, and throws if no rank's record is left.
analysis::Job read_job(const ReadOptions& options);

// With no path, the latest job that runs on this node.
analysis::Job read_live_job(const ReadOptions& options);

}  // namespace ranktrace::cli
