#include "watcher/last_word.h"

#include <thread>

#include "analysis/load/load.h"
#include "analysis/rules/diagnose.h"
#include "common/output.h"
#include "common/settings.h"
#include "common/timing.h"
#include "record/format.h"
#include "report/text/report_text.h"
#include "watcher/announcer.h"
#include "watcher/nodes/exchange/folder_exchange.h"

namespace ranktrace::watcher {
namespace {

// In the working folder, a node shows up only once it has noticed the failure.
bool has_all_ranks(const std::string& folder, int64_t deadline) {
  if (deadline - common::now() < timing::kLostNode - timing::kWaitForOtherEnds) return true;
  const analysis::Job job = analysis::load_job({&folder, 1}, {.history = 0});
  return !job.ranks.empty() && job.missing_ranks().empty();
}

// False if a rank has printed the verdict, or a watcher has before it ended the job.
bool wait_for_records(const std::string& folder) {
  nodes::FolderExchange exchange(folder, nodes::kNoRank, record::format::kMaxRanks);
  // The ranks that are left may run on until their launcher has gone.
  exchange.raise(nodes::Alarm::failure);
  const int64_t deadline = common::now() + timing::kLostNode;
  while (common::now() < deadline) {
    const auto round = exchange.read_round();
    if (round && (round->printer != nodes::kNoRank || round->ends_job)) return false;
    // A job on one node has no meeting.
    const auto nodes = exchange.read_attendance();
    if (nodes ? std::ranges::all_of(*nodes, &nodes::Attendance::has_ended) &&
                    has_all_ranks(folder, deadline)
              : access((folder + "/report.txt").c_str(), F_OK) == 0)
      break;
    std::this_thread::sleep_for(std::chrono::nanoseconds(timing::kLeaderBusyLook));
  }
  return true;
}

}  // namespace

void say_last_word(const std::string& job_folder) {
  if (!wait_for_records(job_folder)) return;
  analysis::Job job = analysis::load_job({&job_folder, 1});
  if (job.ranks.empty()) return;
  if (!job.ranks.front().has(record::format::kKeepWhenHealthy)) count_missing_as_silent(job);
  analysis::Diagnosis finding = diagnose_in_depth(job, limits_for(job));
  // No rank has failed yet, but the launcher has, and a node is silent.
  if (!finding.shows_trouble() && !job.silent_hosts.empty())
    finding.what = analysis::found::LostNode{};
  const bool is_printed =
      finding.is_hang || (!finding.culprits.empty() && finding.witness->reports_printed != 0 &&
                          finding.witness->meeting.round == 0);
  if (!finding.shows_trouble() || is_mere_imbalance(finding) || is_printed) return;
  analysis::Symbolizer symbolizer(common::is_on(common::setting::kSymbolize));
  const report::Verdict verdict = report::make_verdict(job, finding, symbolizer);
  common::write_on_new_line(STDERR_FILENO, report::render_verdict(verdict, job_folder).plain());
}

}  // namespace ranktrace::watcher
