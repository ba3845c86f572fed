#include "report/text/report_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/knowledge/evidence.h"
#include "common/text.h"
#include "report/text/trace_text.h"
#include "report/verdict/gpu_report.h"
#include "report/verdict/rank_report.h"
#include "report/words/words.h"

namespace ranktrace::report {
namespace {

constexpr size_t kMaxMessageLines = 12;
constexpr size_t kLastMessageLines = 4;
constexpr size_t kMaxVerdictLine = 300;
constexpr size_t kMaxPlaces = 4;
constexpr size_t kMaxSides = 5;
constexpr size_t kMaxStandstills = 2;
constexpr size_t kRoomOfReport = 5;  // A log's verdict is short, and a report's shows the chain.
constexpr size_t kMaxSideLine = 180;
constexpr size_t kMaxLaunches = 8;
constexpr size_t kMaxNotes = 4;

std::string_view first_line(std::string_view text) {
  text = common::slice(text, text.find_first_not_of('\n'));
  return common::take_field(text, '\n');
}

void add_headline(Lines& lines, size_t indent, Style style, const std::string& title,
                  std::string_view message, bool full) {
  message = common::slice(message, message.find_first_not_of('\n'));
  const std::string_view first = common::take_field(message, '\n');
  lines.add(indent, style, first.empty() ? title : fmt::format("{}: {}", title, first));
  std::vector<std::string_view> rest;
  while (!message.empty()) rest.push_back(common::take_field(message, '\n'));
  if (rest.size() > kMaxMessageLines && !full) {
    rest.erase(rest.begin() + (kMaxMessageLines - kLastMessageLines),
               rest.end() - kLastMessageLines);
    rest[kMaxMessageLines - kLastMessageLines - 1] = "...";
  }
  for (const std::string_view line : rest) lines.add(4, fmt::format("| {}", line));
}

// A message that holds a traceback has its point at the end.
void add_message(Lines& lines, std::string_view message) {
  lines.add(2, first_line(message), kMaxVerdictLine);
  const std::string_view last = common::slice(message, message.rfind('\n') + 1);
  if (common::contains(message, "Traceback (most recent call last)") && last != first_line(message))
    lines.add(2, fmt::format("... {}", last), kMaxVerdictLine);
}

std::string describe_rank(const analysis::Record& rank) {
  std::string text = rank.is_imported()
                         ? "Flight Recorder dump " + rank.path
                         : fmt::format("host {}, pid {}", rank.host, rank.identity.pid);
  if (const analysis::Device* device = device_of(rank)) {
    text += fmt::format(", GPU {} ({}, bus {})", device->index, device->uuid, device->bus_id);
  }
  text += "; ";
  const analysis::Operation* last = analysis::last_operation(rank);
  if (last == nullptr)
    return text + (rank.is_imported() ? "it lists no operation" : "no operation yet");
  return text +
         fmt::format("last operation: {}, {}", name_operation(rank, *last), name_of(last->state));
}

// The call that returns a sticky error is only its witness. The heading comes first.
std::vector<std::string> describe_suspects(const RankReport& report, size_t limit) {
  if (!report.cuda || !report.cuda->is_sticky) return {};
  const CudaError& error = *report.cuda;
  if (error.is_exact) return {"each launch waited for its kernel, so this is the one that faulted"};
  if (error.launches.empty())
    return {"the error only surfaced here, and the faulting launch was not recorded"};
  std::vector<std::string> parts{
      "the error only surfaced here; it comes from one of these launches, latest first:"};
  for (const auto& launch :
       std::span(error.launches).first(std::min(limit, error.launches.size()))) {
    parts.push_back(name_launch(launch));
  }
  if (error.launches.size() > limit)
    parts.push_back(fmt::format("{} more", error.launches.size() - limit));
  if (error.has_earlier_launches)
    parts.emplace_back("earlier ones that the record no longer holds");
  return parts;
}

// Follows the names of the ranks.
std::string describe_bystanders(const Bystanders& group, const Verdict& verdict) {
  const bool one = group.ranks.size() == 1;
  const char* was = one ? "was" : "were";
  if (group.operation.empty()) return fmt::format(" {} outside any operation", was);
  const std::string where = group.operation + name_location(group.location, " (", ")");
  if (!group.waited_for_culprit)
    return fmt::format(" {} {}in {}", was, group.is_open ? "" : "last seen ", where);
  return fmt::format(" {} waited for {} in {}", one ? "is a victim: it" : "are victims: they",
                     name_ranks(verdict.culprits), where);
}

std::string describe_buffer_as(const char* side, const record::format::Buffer& buffer) {
  const std::string described = describe_buffer(buffer);
  return described.empty() ? described : fmt::format(", {} {}", side, described);
}

}  // namespace

Text render_rank_report(const RankReport& report, bool full, std::string_view prefix) {
  Lines lines(prefix);
  const bool has_own_error = !report.errors.empty() && report.errors.front().relation.empty();
  add_headline(lines, 0, Style::strong, "ranktrace: " + report.headline,
               has_own_error ? report.errors.front().message : "", full);
  lines.add(2, describe_rank(*report.rank));
  add_trace(lines, report.stack, full);
  if (!report.worker_stack.empty()) {
    lines.add(1, fmt::format("in its DataLoader worker, pid {}:", report.worker_pid));
    add_trace(lines, report.worker_stack, full);
  }
  for (const Explanation& error : report.errors) {
    if (!error.relation.empty())
      add_headline(lines, 1, Style::plain, error.relation + " " + error.name, error.message, full);
    add_trace(lines, error.trace, full);
  }
  if (report.errors.empty() && report.stack.empty() && report.location)
    add_trace(lines, {*report.location}, full);
  size_t indent = 2;
  for (const std::string& part : describe_suspects(report, full ? SIZE_MAX : kMaxLaunches)) {
    lines.add(std::exchange(indent, 4), part);
  }
  for (const std::string& note : report.notes) lines.add(2, Style::warning, "note:", " " + note);
  return lines.text();
}

Text render_victim(const RankReport& report, const analysis::Finding& finding) {
  const analysis::Record& rank = *report.rank;
  const bool is_culprit = finding.blames(rank.rank());
  const std::string where = name_location(report.location, " at ");
  std::string text;
  if (is_culprit && finding.witness != nullptr) {
    text =
        fmt::format("{}{}, as on {}", report.headline, where, name_rank(finding.witness->rank()));
  } else {
    const analysis::Operation* open = analysis::open_operation(rank);
    text = (open == nullptr ? report.headline : name_operation(rank, *open) + " failed") + where;
    if (is_culprit) {
      text += "; the job's verdict names this rank as the cause";
    } else if (!finding.culprits.empty()) {
      text = fmt::format("victim of {}: {}", name_ranks(finding.culprits), text);
    } else {
      text += rank.stop.time != 0 ? " after a request to stop" : "; the cause is not on this rank";
    }
  }
  Lines lines(rank_prefix(rank.rank()));
  lines.add(0, Style::strong, "ranktrace: " + text);
  return lines.text();
}

void add_sides(Lines& lines, std::span<const ShownSide> sides, size_t limit) {
  const auto shown = sides.first(std::min(limit, sides.size()));
  size_t width = 0;
  for (const auto& side : shown) width = std::max(width, name_ranks(side.ranks).size());
  for (const auto& side : shown) {
    const std::string who = name_ranks(side.ranks);
    const size_t padding = std::max(std::min<size_t>(width, 24), who.size()) - who.size();
    lines.add(2, Style::strong, who,
              fmt::format("{:{}}{}{}", "", padding + 2, side.text,
                          name_location(side.location, " (", ")")),
              kMaxSideLine);
    if (side.parting) lines.add(4, name_parting(side), kMaxSideLine);
  }
  if (sides.size() > limit)
    lines.add(2, fmt::format("and {} more; --format json lists them", sides.size() - limit));
}

namespace {

void add_standstills(Lines& lines, std::span<const ShownStandstill> standstills, size_t limit) {
  for (const ShownStandstill& each : standstills.first(std::min(limit, standstills.size())))
    lines.add(2, Style::strong, name_rank(each.rank), ": " + each.text, kMaxSideLine);
  if (standstills.size() > limit)
    lines.add(2, fmt::format("and {} more; --format json lists them", standstills.size() - limit));
}

// `room` multiplies how many rows and notes it may have.
Text render_verdict_in(size_t room, const Verdict& verdict, std::string_view folder,
                       std::string_view title) {
  Lines lines(kJobPrefix);
  add_standstills(lines, verdict.standstills, kMaxStandstills * room);
  add_sides(lines, verdict.sides, kMaxSides * room);
  if (!verdict.message.empty()) add_message(lines, verdict.message);
  if (!verdict.module.empty()) lines.add(2, "in module " + verdict.module, kMaxSideLine);
  if (const auto parts =
          verdict.report ? describe_suspects(*verdict.report, 3) : std::vector<std::string>();
      !parts.empty()) {
    const std::string list = fmt::to_string(fmt::join(std::span(parts).subspan(1), ", "));
    lines.add(2, list.empty() ? parts.front() : parts.front() + " " + list, kMaxVerdictLine);
  }
  size_t elsewhere = 0;
  for (size_t index = 0; index < verdict.bystanders.size(); ++index) {
    const Bystanders& group = verdict.bystanders[index];
    const size_t places = verdict.sides.empty() ? kMaxPlaces : 2;
    if (index < places)
      lines.add(2, Style::strong, name_ranks(group.ranks), describe_bystanders(group, verdict),
                kMaxVerdictLine);
    if (index >= places) elsewhere += group.ranks.size();
  }
  if (elsewhere > 0) lines.add(2, fmt::format("other ranks, {} in all, were elsewhere", elsewhere));
  // The last notes say what evidence is missing.
  const size_t first_note = verdict.notes.size() - std::min(verdict.notes.size(), kMaxNotes * room);
  for (const std::string& note : std::span(verdict.notes).subspan(first_note))
    lines.add(2, note, kMaxVerdictLine);
  if (!verdict.next_step.empty()) lines.add(2, "try: " + verdict.next_step, kMaxVerdictLine);
  if (!folder.empty()) lines.add(2, "more: ranktrace report " + shell_word(folder));
  return render_headline(verdict, title) + lines.text();
}

}  // namespace

Text render_headline(const Verdict& verdict, std::string_view title) {
  Lines lines(kJobPrefix);
  lines.add(0, verdict.kind == analysis::Kind::healthy ? Style::healthy : Style::trouble,
            fmt::format("{}: {}", title, verdict.summary), {}, 2 * kMaxVerdictLine);
  return lines.text();
}

Text render_verdict(const Verdict& verdict, std::string_view folder, std::string_view title) {
  return render_verdict_in(1, verdict, folder, title);
}

Text render_report(const analysis::Job& job, const Verdict& verdict, bool full) {
  constexpr size_t kMaxEarlierJobs = 5;
  Text text;
  if (verdict.report)
    text = render_rank_report(*verdict.report, full, rank_prefix(verdict.report->rank->rank()));
  Lines others(kJobPrefix);
  for (size_t index = 0; index < std::min(job.earlier_jobs.size(), kMaxEarlierJobs); ++index) {
    others.add(0, "an earlier job or attempt: " + shell_word(job.earlier_jobs[index]));
  }
  if (job.earlier_jobs.size() > kMaxEarlierJobs) {
    others.add(0, fmt::format("and {} more; --format json lists them",
                              job.earlier_jobs.size() - kMaxEarlierJobs));
  }
  Lines pace(kJobPrefix);
  if (verdict.slowdown) add_slowdown(pace, *verdict.slowdown);
  return others.text() + text + pace.text() +
         render_verdict_in(kRoomOfReport, verdict, {}, "verdict");
}

Text render_operations(const analysis::Job& job, analysis::Symbolizer& symbolizer) {
  Text text;
  for (const analysis::Record& rank : job.ranks) {
    Lines lines(rank_prefix(rank.rank()));
    for (const analysis::Operation& operation : rank.operations) {
      const auto site = site_of(rank, operation, symbolizer);
      lines.add(operation.parent == 0 ? 0 : 2,
                fmt::format("{}{}{}: {}{}", name_operation(rank, operation),
                            describe_buffer_as("send", operation.tag.send),
                            describe_buffer_as("receive", operation.tag.receive),
                            name_of(operation.state), name_location(site, " (", ")")));
    }
    text += lines.text();
  }
  return text;
}

}  // namespace ranktrace::report
