#include "report/verdict/verdict.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/knowledge/evidence.h"
#include "analysis/knowledge/gpu_evidence.h"
#include "report/verdict/bystanders.h"
#include "report/verdict/hang_report.h"
#include "report/verdict/rank_report.h"
#include "report/words/words.h"

namespace ranktrace::report {
namespace {

using record::ErrorKind;

std::string claim_of(const Explanation& error) {
  switch (error.kind) {
    case ErrorKind::python_exception: return "raised " + error.name;
    case ErrorKind::cpp_exception: return "threw " + error.name;
    case ErrorKind::signal: return "crashed with " + error.name;
    case ErrorKind::mpi_error: return "had a fatal " + error.name;
    case ErrorKind::mpi_abort: return "called " + error.name;
    case ErrorKind::cuda_error:
    case ErrorKind::nccl_error: return "had " + error.name;
    case ErrorKind::exit: break;
  }
  return "exited with " + error.name;
}

// The error whose trace holds the report's location, if it is not the first.
const Explanation* deeper_cause(const RankReport& report) {
  for (const Explanation& error : report.errors) {
    const Frame* frame = innermost_user_frame(error.trace);
    if (frame != nullptr && report.location && frame->file == report.location->file &&
        frame->line == report.location->line) {
      return error.relation.empty() ? nullptr : &error;
    }
  }
  return nullptr;
}

std::string summary_of(const Finding& finding, const RankReport& report) {
  std::string summary = name_ranks(finding.culprits) + " " +
                        (finding.claim.empty() ? claim_of(report.errors.front()) : finding.claim);
  if (const Explanation* cause = deeper_cause(report)) {
    const Frame* own = innermost_user_frame(report.errors.front().trace);
    if (own != nullptr && report.errors.front().relation.empty())
      summary += fmt::format(" ({})", name_location(*own));
    summary += " after " + cause->name;
  }
  if (report.location_is_cause) return summary + " at " + name_location(*report.location);
  if (finding.operation == nullptr) {
    return report.rank->operation_count == 0 ? summary + " before its first operation" : summary;
  }
  summary += open_operation(*report.rank) == finding.operation ? " in " : " after ";
  summary += name_operation(*report.rank, *finding.operation);
  return summary + name_location(report.location, " at ");
}

bool is_about_waiting(const Finding& finding) {
  return finding.witness != nullptr && finding.error == nullptr &&
         ((finding.kind >= Kind::mismatch && finding.kind <= Kind::straggler) ||
          finding.kind == Kind::interrupted);
}

void add_hang_report(const Finding& finding, Verdict& verdict, Symbolizer& symbolizer) {
  RankReport& report = verdict.report.emplace(make_hang_report(finding, symbolizer));
  verdict.notes.insert(verdict.notes.end(), report.notes.begin(), report.notes.end());
  if (finding.kind == Kind::interrupted) {
    report.headline = "was awaited when the job was stopped";
    if (report.location_is_cause)
      verdict.notes.push_back("it was at " + name_location(*report.location));
    return;
  }
  verdict.location = report.location;
  // The claim may end in a comma, before its place.
  verdict.summary = report.location && finding.claim.starts_with(report.headline) ? finding.claim
                                                                                  : report.headline;
  if (!finding.culprits.empty())
    verdict.summary = name_ranks(finding.culprits) + " " + verdict.summary;
  if (!report.location_is_cause && finding.kind == Kind::stuck) {
    verdict.summary += finding.operation == nullptr
                           ? " before its first operation"
                           : " after " + name_operation(*report.rank, *finding.operation);
  }
  if (report.location) verdict.summary += " at " + name_location(*report.location);
}

std::string healthy_summary(const Job& job) {
  const bool runs = std::any_of(job.ranks.begin(), job.ranks.end(), [](const Record& rank) {
    return fate_of(rank) == analysis::Fate::running;
  });
  uint64_t operations = 0;
  for (const Record& rank : job.ranks) operations += rank.operation_count;
  return fmt::format("healthy{}: {} operations on {} rank{}", runs ? " so far" : "", operations,
                     job.ranks.size(), job.ranks.size() == 1 ? "" : "s");
}

// The step in which the verdict's place lies, if the job labels its steps.
std::optional<int64_t> step_of(const Job& job, const Finding& finding) {
  const auto current = [](const Record& rank) { return rank.step_of(rank.operation_count + 1); };
  // A step whose operations were all skipped has left no label.
  if (finding.kind == Kind::healthy || finding.kind == Kind::straggler ||
      finding.is_swallowed_cause || job.ranks.empty())
    return std::nullopt;
  if (finding.witness == nullptr) {
    const auto first = current(job.ranks.front());
    const bool is_common = std::all_of(job.ranks.begin(), job.ranks.end(),
                                       [&](const Record& rank) { return current(rank) == first; });
    return is_common ? first : std::nullopt;
  }
  const Record& rank = *finding.witness;
  if (finding.error != nullptr) return rank.step_of(finding.error->position + 1);
  const bool is_at_operation = finding.operation != nullptr && finding.kind != Kind::stuck &&
                               finding.kind != Kind::killed && finding.kind != Kind::interrupted &&
                               finding.kind != Kind::exited;
  return is_at_operation ? rank.step_of(finding.operation->number) : current(rank);
}

void add_step(const Job& job, const Finding& finding, Verdict& verdict) {
  verdict.step = step_of(job, finding);
  if (!verdict.step) return;
  verdict.summary += ", in " + name_step(*verdict.step);
  for (const Side& side : finding.sides) {
    if (side.operation == nullptr || side.rank == finding.witness) continue;
    const auto other = side.rank->step_of(side.operation->number);
    if (!other || other == verdict.step) continue;
    return verdict.notes.push_back(
        fmt::format("{} made its call in {}", name_rank(side.rank->rank()), name_step(*other)));
  }
}

void note_missing_storage(const Job& job, Verdict& verdict, Symbolizer& symbolizer) {
  for (const Record& rank : job.ranks) {
    if (verdict.report && verdict.report->rank == &rank) continue;
    for (const Operation& operation : rank.operations) {
      if (!operation.tag.lacks_storage()) continue;
      const auto site = site_of(rank, operation, symbolizer);
      verdict.notes.push_back(
          fmt::format("{} called {}{}: {}", name_rank(rank.rank()), name_operation(rank, operation),
                      name_location(site, " at "), describe_missing_storage(operation)));
      return;
    }
  }
}

void note_gpu_faults(const Job& job, Verdict& verdict) {
  std::vector<int> faulted;
  for (const Record& rank : job.ranks) {
    if (open_fault(rank) != nullptr) faulted.push_back(rank.rank());
  }
  if (faulted.empty()) return;
  verdict.notes.push_back(
      fmt::format("{} had {}", name_ranks(faulted),
                  name_cuda_error(open_fault(*job.find(faulted.front()))->code)));
}

void note_missing_evidence(const Job& job, const Finding& finding, Verdict& verdict) {
  size_t history = SIZE_MAX;
  for (const Record& rank : job.ranks) {
    if (rank.is_shortened) history = std::min(history, rank.operations.size());
  }
  // No older operation can change what a rank's own failure shows.
  if (history != SIZE_MAX && finding.error == nullptr && finding.kind != Kind::killed) {
    verdict.notes.push_back(fmt::format(
        "only each rank's last {} operations were compared; report --history N reads more",
        history));
  }
  std::vector<int> missing = job.missing_ranks();
  std::set<int> silent;
  for (const analysis::SilentHost& host : job.silent_hosts)
    silent.insert(host.ranks.begin(), host.ranks.end());
  std::erase_if(missing, [&](int rank) { return silent.contains(rank); });
  if (!silent.empty() && !finding.names_silent_hosts)
    verdict.notes.push_back(name_hosts(job.silent_hosts) + " gave no answer");
  if (!missing.empty())
    verdict.notes.push_back(fmt::format("no readable record of {} is here", name_ranks(missing)));
}

}  // namespace

std::string name_location(const Frame& frame) {
  return fmt::format("{}:{}", frame.short_file, frame.line);
}

std::string name_location(const std::optional<Frame>& frame, std::string_view before,
                          std::string_view after) {
  return frame ? fmt::format("{}{}{}", before, name_location(*frame), after) : "";
}

Verdict make_verdict(const Job& job, const Finding& finding, Symbolizer& symbolizer) {
  Verdict verdict{.kind = finding.kind,
                  .culprits = finding.culprits,
                  .summary = finding.claim,
                  .notes = finding.notes};
  Sites sites(symbolizer);
  for (const Side& side : finding.sides) {
    verdict.sides.push_back(
        {side.ranks, side.text,
         side.operation == nullptr ? std::nullopt : sites.of(*side.rank, *side.operation)});
  }
  if (is_about_waiting(finding)) {
    add_hang_report(finding, verdict, symbolizer);
  } else if (finding.witness != nullptr) {
    RankReport& report = verdict.report.emplace(
        make_rank_report(job, *finding.witness, finding.error, finding.operation, symbolizer));
    const bool is_only_exit_site = finding.error != nullptr &&
                                   finding.error->kind == ErrorKind::exit &&
                                   !finding.error->has(record::format::kFatal);
    if (!finding.claim.empty() && (finding.error == nullptr || is_only_exit_site))
      report.headline = finding.claim;
    const Explanation* cause = deeper_cause(report);
    if (!report.errors.empty())
      verdict.message = (cause == nullptr ? report.errors.front() : *cause).message;
    if (!finding.culprits.empty()) {
      verdict.summary = summary_of(finding, report);
      verdict.location = report.location;
      if (finding.kind == Kind::exception && report.errors.front().kind == ErrorKind::signal)
        verdict.kind = Kind::crash;
    }
    verdict.notes.insert(verdict.notes.end(), report.notes.begin(), report.notes.end());
  }
  if (finding.kind == Kind::healthy) {
    verdict.summary = healthy_summary(job);
  } else if (finding.kind != Kind::straggler) {
    verdict.bystanders = find_bystanders(job, finding, symbolizer);
  }
  add_step(job, finding, verdict);
  note_missing_storage(job, verdict, symbolizer);
  if (finding.kind != Kind::cuda_error) note_gpu_faults(job, verdict);
  note_missing_evidence(job, finding, verdict);
  return verdict;
}

}  // namespace ranktrace::report
