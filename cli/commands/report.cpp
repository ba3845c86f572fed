// ranktrace report
#include "cli/commands/reading.h"
#include "report/html/page.h"
#include "report/json/json.h"
#include "report/text/report_text.h"
#include "report/text/terminal.h"
#include "report/timeline/trace.h"

namespace ranktrace::cli {

int report_command(const ReadOptions& options) {
  // It is never freed: for a large job, that would take a tenth of the time.
  static analysis::Job& job = *new analysis::Job;
  job = read_job(options);
  const analysis::Diagnosis finding = diagnose_in_depth(job, limits_for(job));
  analysis::Symbolizer symbolizer(!options.raw, job.resolved);
  report::Verdict verdict = report::make_verdict(job, finding, symbolizer);
  // The text about a job that failed is about that alone.
  if (options.format != "text" || !finding.shows_trouble() ||
      finding.kind == analysis::Kind::straggler || finding.kind == analysis::Kind::interrupted)
    verdict.slowdown = report::show_slowdown(job, symbolizer, &verdict);
  if (options.format == "json") {
    report::print(report::report_json(job, verdict, options.operations ? &symbolizer : nullptr));
  } else if (options.format == "html") {
    report::print(report::report_html(job, finding, verdict, options.full, symbolizer));
  } else if (options.format == "perfetto") {
    report::write_timeline(job, finding, verdict, symbolizer,
                           [](std::string_view part) { report::print(part); });
  } else {
    if (options.operations) report::print_coloured(report::render_operations(job, symbolizer));
    report::print_coloured(report::render_report(job, verdict, options.full));
  }
  return verdict.kind == analysis::Kind::healthy ? kExitHealthy : kExitFinding;
}

}  // namespace ranktrace::cli
