// From a record's bytes to the diagnosis and every form of the report.
#include <nlohmann/json.hpp>

#include "analysis/load/frame_keeper.h"
#include "analysis/load/load.h"
#include "analysis/rules/diagnose.h"
#include "common/files.h"
#include "common/text.h"
#include "random_job.h"
#include "record/format.h"
#include "record/image.h"
#include "report/html/page.h"
#include "report/json/json.h"
#include "report/text/report_text.h"
#include "report/timeline/trace.h"
#include "targets.h"
#include "tests/unit/record/forgery.h"

namespace ranktrace::fuzz {
namespace {

namespace format = record::format;

void check_lines(std::string_view text) {
  require(std::none_of(text.begin(), text.end(),
                       [](unsigned char byte) { return byte < ' ' && byte != '\n'; }),
          "a report has no control characters");
  while (!text.empty()) {
    require(common::take_field(text, '\n').starts_with("[rank"), "every line has its prefix");
  }
}

void check_pictures(const analysis::Job& job, const analysis::Finding& finding,
                    const report::Verdict& verdict, analysis::Symbolizer& symbolizer) {
  const std::string page = report::report_html(job, finding, verdict, false, symbolizer);
  const std::string_view data = common::slice(page, page.find("application/json"));
  require(common::slice(data, data.find('<')).starts_with("</script>\n<script>"),
          "a page's data has no markup");
  std::string timeline;
  report::write_timeline(job, finding, verdict, symbolizer,
                         [&](std::string_view part) { timeline += part; });
  require(nlohmann::json::accept(timeline), "the timeline is JSON");
}

}  // namespace

// The seal is made last, as a forger would, so that the reader's other checks are all there is.
void save_record(const std::string& path, Random& random, bool is_damaged) {
  std::string bytes(size_t{48} << 10, '\0');
  const common::File file(path.c_str(), O_RDWR);
  common::read_at(file.descriptor(), bytes, 0);
  std::vector<record::LooseSection> sections = record::take_apart(bytes);
  const auto header = record::item_from<format::Header>(sections.front().bytes);
  sections.back().bytes.resize(header.arena_used);
  bytes = record::put_together(sections);
  if (is_damaged) random.damage_fields(bytes);
  record::reseal(bytes);
  if (is_damaged && random.one_in(30)) bytes.resize(random.below(bytes.size()));
  require(common::write_all(file.descriptor(), bytes) &&
              ftruncate(file.descriptor(), static_cast<off_t>(bytes.size())) == 0,
          "a record can be saved");
}

void check_reports(const analysis::Job& job, Random& random) {
  analysis::Symbolizer symbolizer(false);
  const analysis::Diagnosis finding = diagnose(job, {});
  const report::Verdict verdict = report::make_verdict(job, finding, symbolizer);
  for (const int culprit : verdict.culprits)
    require(culprit >= 0 && culprit < job.world_size, "a culprit is a rank of the job");
  require(report::render_verdict(verdict).plain().size() < 4096, "a verdict is under 4 KB");
  check_lines(report::render_report(job, verdict, random.one_in(2)).plain());
  check_lines(report::render_operations(job, symbolizer).plain());
  require(
      report::report_json(job, verdict, random.one_in(8) ? &symbolizer : nullptr).starts_with('{'),
      "the report is JSON");
  require(report::throws_json(job, report::find_swallowed_throws(job, symbolizer)).starts_with('{'),
          "the throws are JSON");
  if (random.one_in(4)) check_pictures(job, finding, verdict, symbolizer);
}

// As `collect` does.
void check_saved_copy(const std::string& path) {
  record::Image image;
  if (image.load(path.c_str()) != record::LoadResult::ok) return;
  const std::string copy(image.seal(analysis::frame_keeper()));
  require(image.load_bytes(copy) == record::LoadResult::ok, "a copy loads");
  const std::string_view arena = image.table(format::SectionKind::arena).bytes;
  record::for_each_entry(arena, [&](format::Ref ref, format::Entry entry) {
    if (entry.kind != format::EntryKind::machine_state) return;
    const auto state =
        record::item_from<format::MachineState>(arena.substr(ref + sizeof entry, entry.size));
    require(state.register_count == 0, "a copy has no raw memory");
  });
}

bool fuzz_records(Random& random) {
  const std::vector<std::string> paths = write_random_job(random, scratch_folder());
  const bool is_damaged = !random.one_in(5);
  for (const std::string& path : paths) save_record(path, random, is_damaged && !random.one_in(3));

  check_saved_copy(paths.front());
  const analysis::Job job = analysis::load_job(paths);
  require(is_damaged || job.ranks.size() == paths.size(), "sound records are read");
  if (job.ranks.empty()) return false;
  check_reports(job, random);
  return job.unreadable.empty();
}

}  // namespace ranktrace::fuzz
