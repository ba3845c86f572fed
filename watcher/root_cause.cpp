#include "watcher/root_cause.h"

#include "common/clock.h"
#include "common/files.h"
#include "common/process.h"
#include "report/json/json.h"
#include "report/text/report_text.h"

namespace ranktrace::watcher {

bool needs_root_cause(const analysis::Record& culprit) {
  return !culprit.error_file.empty() && culprit.identity.node == common::node_id() &&
         access(culprit.error_file.c_str(), F_OK) != 0;
}

void write_root_cause(const report::Verdict& verdict) {
  // The job may go on with these, and fail for another reason.
  const bool is_survivable =
      verdict.kind == analysis::Kind::straggler || (verdict.value && !verdict.value->has_ended_job);
  if (verdict.culprits.empty() || is_survivable || !verdict.report ||
      !needs_root_cause(*verdict.report->rank))
    return;
  // torchrun picks the earliest failure, by whole seconds, so a tie must not go to a victim.
  const int64_t seconds = common::wall_time() / common::kSecond - 1;
  common::replace_file(
      verdict.report->rank->error_file,
      report::torchrun_error_json(verdict.summary,
                                  report::render_rank_report(*verdict.report, false, "").plain(),
                                  seconds));
}

}  // namespace ranktrace::watcher
