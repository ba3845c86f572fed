#include "watcher/live/questions.h"

#include "analysis/load/records/reader.h"
#include "common/settings.h"
#include "report/verdict/rank_report.h"
#include "watcher/announcer.h"

namespace ranktrace::watcher {
namespace {

// Empty if the rank has to do without.
std::string report_on(const std::string& path, record::format::Ref error,
                      analysis::Symbolizer& symbolizer) {
  constexpr uint32_t kOperationsToRead = 16;
  try {
    const analysis::Record rank = analysis::Reader(kOperationsToRead).read(path);
    if (rank.asked_about_entry != error || !rank.asked_about) return {};
    report::RankReport report{.rank = &rank};
    symbolizer.take_problems();
    report.errors = report::explain(rank, *rank.asked_about, symbolizer);
    report.headline = "caught " + report.errors.front().name;
    note_gaps(report, symbolizer);
    return render_for_log(report).plain();
  } catch (const record::ReadError&) {
    return {};
  }
}

}  // namespace

void answer_questions(const std::string& folder, LiveRanks& ranks,
                      analysis::Symbolizer& symbolizer) {
  for (auto& [number, rank] : ranks.by_number()) {
    const record::format::Ref error = rank.header.control().asked_about;
    if (error == 0 || error == std::exchange(rank.question_answered, error)) continue;
    const int64_t patience = common::duration_of(common::setting::kReportSeconds);
    symbolizer.set_deadline(common::now() + patience / 2);
    const std::string path(record::rank_record_path(folder, number));
    common::replace_file(record::answer_path(folder, number, error),
                         report_on(path, error, symbolizer));
  }
}

}  // namespace ranktrace::watcher
