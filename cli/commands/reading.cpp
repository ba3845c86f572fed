#include "cli/commands/reading.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/load/load.h"
#include "cli/progress_line.h"
#include "common/settings.h"
#include "record/live/live_folder.h"
#include "report/text/terminal.h"
#include "report/words/words.h"

namespace ranktrace::cli {
namespace {

analysis::Job load_with_progress(const ReadOptions& options) {
  ProgressLine line(STDERR_FILENO, common::now());
  return analysis::load_job(
      options.paths,
      {.history = options.history == 0 ? std::nullopt : std::optional(options.history),
       .progress = [&](size_t done, size_t total) { line.update(done, total, common::now()); }});
}

}  // namespace

analysis::Job read_job(const ReadOptions& options) {
  constexpr size_t kMaxWarnings = 10;
  common::write_lines(STDERR_FILENO, common::setting_warnings());
  analysis::Job job = load_with_progress(options);
  for (const auto& file :
       std::span(job.unreadable).first(std::min(job.unreadable.size(), kMaxWarnings))) {
    report::warn(fmt::format("{}: {}", file.path, file.reason));
  }
  if (job.unreadable.size() > kMaxWarnings) {
    report::warn(fmt::format("{} more files cannot be read", job.unreadable.size() - kMaxWarnings));
  }
  if (job.ranks.empty() && !job.silent_hosts.empty()) {
    throw std::runtime_error(
        fmt::format("the job in {} has saved nothing since it began on {}; if it still runs, use "
                    "`ranktrace status` or `ranktrace collect` there",
                    job.folder, report::name_hosts(job.silent_hosts)));
  }
  if (job.ranks.empty()) {
    throw std::runtime_error(fmt::format(
        "no readable record in {}{}", fmt::join(options.paths, ", "),
        job.unreadable.empty() ? "; a healthy job keeps its records only if RANKTRACE_DIR is set"
                               : ""));
  }
  return job;
}

analysis::Job read_live_job(const ReadOptions& options) {
  if (!options.paths.empty()) {
    analysis::Job job = read_job(options);
    if (!job.is_imported()) return job;
    throw std::runtime_error(
        "these are Flight Recorder dumps, which show no live job; use `ranktrace report`");
  }
  const std::string root(record::live_root());
  if (record::is_private_root(record::live_root())) {
    analysis::Job job = analysis::load_job({&root, 1});
    if (!job.ranks.empty()) return job;
  }
  throw std::runtime_error(
      fmt::format("no job of yours runs under ranktrace on this node; if it has RANKTRACE_LIVE_DIR "
                  "set, set the same here (looked in {})",
                  root));
}

}  // namespace ranktrace::cli
