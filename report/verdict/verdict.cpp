#include "report/verdict/verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/knowledge/evidence.h"
#include "analysis/knowledge/gpu_evidence.h"
#include "analysis/rules/diagnose.h"
#include "report/verdict/bystanders.h"
#include "report/verdict/hang_report.h"
#include "report/verdict/rank_report.h"
#include "report/verdict/sides.h"
#include "report/verdict/steps.h"
#include "report/verdict/swallowed_report.h"
#include "report/words/advice.h"
#include "report/words/calls.h"
#include "report/words/findings.h"
#include "report/words/gaps.h"
#include "report/words/rows.h"
#include "report/words/words.h"

namespace ranktrace::report {
namespace {

using analysis::Gap;
using record::ErrorKind;

std::string claim_of_error(const Explanation& error) {
  switch (error.kind) {
    case ErrorKind::python_exception: return "raised " + error.name;
    case ErrorKind::cpp_exception: return "threw " + error.name;
    case ErrorKind::signal: return "crashed with " + error.name;
    case ErrorKind::mpi_error: return "had a fatal " + error.name;
    case ErrorKind::mpi_abort: return "called " + error.name;
    case ErrorKind::sanitizer: return "was ended for " + error.name;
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

std::string summary_of(const Finding& finding, const Claim& claim, const RankReport& report) {
  std::string summary = name_ranks(finding.culprits) + " " +
                        (claim.text.empty() ? claim_of_error(report.errors.front()) : claim.text);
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
  summary += !claim.before_call.empty()                          ? claim.before_call
             : open_operation(*report.rank) == finding.operation ? " in "
                                                                 : " after ";
  summary += name_operation(*report.rank, *finding.operation);
  return summary + name_location(report.location, " at ");
}

bool is_about_waiting(const Finding& finding) {
  return finding.witness != nullptr && finding.error == nullptr &&
         ((finding.kind >= Kind::mismatch && finding.kind <= Kind::bad_value) ||
          finding.kind == Kind::interrupted);
}

void add_hang_report(const Finding& finding, const Claim& claim, Verdict& verdict,
                     Symbolizer& symbolizer) {
  RankReport& report = verdict.report.emplace(make_hang_report(finding, symbolizer));
  verdict.notes.insert(verdict.notes.end(), report.notes.begin(), report.notes.end());
  if (finding.kind == Kind::interrupted) {
    report.headline = "was awaited when the job was stopped";
    if (report.location_is_cause)
      verdict.notes.push_back("it was at " + name_location(*report.location));
    return;
  }
  const bool has_own_headline = !report.headline.empty();
  if (!has_own_headline) report.headline = claim.text;
  verdict.location = report.location;
  verdict.summary = report.headline;
  if (!finding.culprits.empty())
    verdict.summary = name_ranks(finding.culprits) + " " + verdict.summary;
  if (!report.location_is_cause && claim.wants_last_call) {
    verdict.summary += finding.operation == nullptr
                           ? " before its first operation"
                           : " after " + name_operation(*report.rank, *finding.operation);
  }
  verdict.summary +=
      name_location(report.location, claim.ends_in_aside && !has_own_headline ? ", at " : " at ");
}

void add_failure_report(const Job& job, const Finding& finding, const Claim& claim,
                        Verdict& verdict, Symbolizer& symbolizer) {
  RankReport& report = verdict.report.emplace(
      make_rank_report(job, *finding.witness, finding.error, finding.operation, symbolizer));
  const bool is_only_exit_site = finding.error != nullptr &&
                                 finding.error->kind == ErrorKind::exit &&
                                 !finding.error->has(format::kFatal);
  if (!claim.text.empty() && (finding.error == nullptr || is_only_exit_site))
    report.headline = claim.text;
  const Explanation* cause = deeper_cause(report);
  if (!report.errors.empty())
    verdict.message = (cause == nullptr ? report.errors.front() : *cause).message;
  if (!finding.culprits.empty()) {
    verdict.summary = summary_of(finding, claim, report);
    verdict.location = report.location;
    if (finding.kind == Kind::exception && report.errors.front().kind == ErrorKind::signal)
      verdict.kind = Kind::crash;
  }
  if (finding.error != nullptr && finding.error == fatal_error(*finding.witness))
    verdict.module = finding.witness->interpreter.failed_module;
  verdict.notes.insert(verdict.notes.end(), report.notes.begin(), report.notes.end());
}

void add_doubt(const Finding& finding, Verdict& verdict) {
  if (!finding.is_by_habit) return;
  verdict.certainty = std::max(verdict.certainty, analysis::Certainty::likely);
  verdict.summary.insert(0, "likely ");
  verdict.notes.push_back(fmt::format(
      "there is no majority; {} is only the likely culprit, because it alone broke the pattern "
      "of calls that the ranks had been repeating",
      name_rank(finding.witness->rank())));
}

void add_rows(const Job& job, const Finding& finding, Verdict& verdict, Symbolizer& symbolizer) {
  verdict.sides = show_sides(finding, symbolizer);
  const auto* stuck = finding.as<analysis::found::Stuck>();
  if (stuck == nullptr || finding.culprits.empty()) return;
  for (const analysis::found::Standstill& standstill : stuck->standstills) {
    if (!job.is_imported() && !standstill.operation.operation->is_on_gpu()) continue;
    verdict.standstills.push_back(
        {standstill.rank->rank(), standstill.is_at_gpu(), describe_standstill(standstill)});
  }
}

void note_capture(const Finding& finding, Verdict& verdict, Symbolizer& symbolizer) {
  std::vector<analysis::Call> calls;
  if (!finding.is_about_idle_host()) calls.push_back({finding.witness, finding.operation});
  for (const Side& side : finding.sides) calls.push_back(side.call);
  for (const analysis::Wait& wait : finding.waits) calls.push_back({wait.rank, wait.operation});
  for (const auto& [rank, operation] : calls) {
    if (operation == nullptr || !operation->captured_at) continue;
    const auto site = user_frame_of(*rank, operation->captured_at.get(), symbolizer);
    if (!site) continue;
    verdict.notes.insert(verdict.notes.begin(),
                         fmt::format("{} captured that graph's {} at {}", name_rank(rank->rank()),
                                     name_call(*operation), name_location(*site)));
    return;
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

void note_lapses(const Job& job, Verdict& verdict, Symbolizer& symbolizer) {
  if (verdict.kind != Kind::healthy && verdict.kind != Kind::straggler &&
      verdict.kind != Kind::incomplete)
    return;
  for (const PlacedNote& note : describe_lapses(job)) {
    verdict.notes.push_back(
        note.text + name_location(user_frame_of(*note.rank, note.site, symbolizer), " (", ")"));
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

// The JSON has every gap. The text has those that bear on this verdict.
bool bears_on(const Gap& gap, const Diagnosis& diagnosis) {
  switch (gap.why) {
    case Gap::Why::duration_unknown: return !diagnosis.waits.empty();
    case Gap::Why::silent_node: return diagnosis.as<analysis::found::LostNode>() == nullptr;
    // No older operation can change what a rank's own failure shows.
    case Gap::Why::history_unread:
      return diagnosis.error == nullptr && diagnosis.kind != Kind::killed;
    default: break;
  }
  return gap.may_hide_a_failure() || !diagnosis.shows_trouble() ||
         std::any_of(diagnosis.limits.begin(), diagnosis.limits.end(), [&](const Gap& limit) {
           return limit.why == gap.why && limit.group == gap.group;
         });
}

void add_gaps(const Job& job, const Diagnosis& diagnosis, Verdict& verdict) {
  for (const Gap& gap : diagnosis.gaps) verdict.gaps.push_back({gap, describe_gap(job, gap)});
  // The gravest come last, since a short verdict keeps the last notes.
  std::set<Gap::Why> told;
  for (auto at = verdict.gaps.rbegin(); at != verdict.gaps.rend(); ++at) {
    if (bears_on(at->gap, diagnosis) && told.insert(at->gap.why).second)
      verdict.notes.push_back(at->text);
  }
}

void add_other_findings(const Job& job, const Diagnosis& diagnosis, Verdict& verdict) {
  bool has_told_of_mismatch = diagnosis.disputed != nullptr;
  for (const Finding& other : diagnosis.others) {
    std::string text = claim_of(job, other).text;
    if (text.empty()) text = "failed";
    if (!other.culprits.empty()) text.insert(0, name_ranks(other.culprits) + " ");
    verdict.others.push_back({other.kind, other.culprits, text});
    if (other.kind == Kind::bad_value && diagnosis.kind != Kind::bad_value)
      verdict.notes.push_back("earlier, " + text);
    if (other.kind == Kind::straggler && diagnosis.kind == Kind::interrupted)
      verdict.notes.push_back("until then, " + text);
    if (other.disputed != nullptr && !std::exchange(has_told_of_mismatch, true) &&
        !other.disputed->handling && other.time < diagnosis.time)
      verdict.notes.push_back("earlier, the ranks had disagreed in " + other.disputed->name);
  }
}

std::optional<ShownValue> value_of(const Finding& finding) {
  namespace found = analysis::found;
  if (const auto* input = finding.as<found::BadInput>()) {
    const analysis::Spell& spell = *input->spell;
    return ShownValue{spell.found == record::Finiteness::nan ? "nan" : "infinity", input->bad,
                      spell.parameters, input->failed_rank != nullptr};
  }
  if (const auto* drift = finding.as<found::Drift>())
    return ShownValue{drift->is_of_replicas() ? "replica" : "result", drift->compared,
                      drift->parameters};
  const auto* swap = finding.as<found::SwappedKeys>();
  return swap == nullptr
             ? std::nullopt
             : std::optional(ShownValue{"key_order", swap->compared, {swap->keys->variable}});
}

std::string summary_of_failure(const Job& job, const Finding& failure, Symbolizer& symbolizer) {
  Verdict verdict;
  add_failure_report(job, failure, claim_of(job, failure), verdict, symbolizer);
  return verdict.summary;
}

// A launcher without the plugin leaves no mark on the ranks that it kills, and it spares none.
bool is_kill_of_its_own(const Job& job, const Finding& kill) {
  return std::ranges::any_of(job.ranks, [&](const Record& rank) {
    return share_clock(rank, *kill.witness) && !kill.blames(rank.rank()) &&
           fate_of(rank) != analysis::Fate::failed;
  });
}

// Faults that the verdict does not explain.
void note_other_faults(const Job& job, const Diagnosis& diagnosis, Verdict& verdict,
                       Symbolizer& symbolizer) {
  namespace found = analysis::found;
  const auto note_other_errors = [&](const Finding& finding) {
    const auto* failure = finding.as<found::Failure>();
    if (failure == nullptr || failure->failed_otherwise.empty()) return;
    const Record& rank = *job.find(failure->failed_otherwise.front());
    const std::string first = summary_of_failure(job,
                                                 {.what = found::Failure{},
                                                  .kind = Kind::crash,
                                                  .culprits = {rank.rank()},
                                                  .witness = &rank,
                                                  .error = fatal_error(rank),
                                                  .operation = last_communication(rank)},
                                                 symbolizer);
    verdict.notes.push_back(failure->failed_otherwise.size() == 1
                                ? "besides, " + first
                                : fmt::format("{} failed too, in another way; {}",
                                              name_ranks(failure->failed_otherwise), first));
  };
  note_other_errors(diagnosis);
  for (const Finding& other : diagnosis.others) {
    const bool is_fault = other.as<found::Failure>() != nullptr ||
                          (other.as<found::Killed>() != nullptr && is_kill_of_its_own(job, other));
    // An error that a mismatch or a NaN explains is its symptom.
    if (!is_fault || diagnosis.kind == Kind::mismatch || diagnosis.kind == Kind::bad_value ||
        diagnosis.blames(other.witness->rank()))
      continue;
    verdict.notes.push_back("besides, " + summary_of_failure(job, other, symbolizer));
    note_other_errors(other);
  }
}

void add_first_failure(const Job& job, Verdict& verdict, Symbolizer& symbolizer) {
  if (!job.first_attempt) return;
  const Job& first = *job.first_attempt;
  const Diagnosis diagnosis = diagnose(first, limits_for(first));
  if (!diagnosis.shows_trouble()) return;
  const Verdict earlier = make_verdict(first, diagnosis, symbolizer);
  verdict.first_failure = {earlier.kind, earlier.culprits, earlier.summary};
  verdict.notes.push_back("this attempt is a restart; in the first one, " + earlier.summary);
}

}  // namespace

std::string name_location(const Frame& frame) {
  return fmt::format("{}:{}", frame.short_file, frame.line);
}

std::string name_location(const std::optional<Frame>& frame, std::string_view before,
                          std::string_view after) {
  return frame ? fmt::format("{}{}{}", before, name_location(*frame), after) : "";
}

std::string name_parting(const ShownSide& side) {
  return fmt::format("through {} in {}{}{}", name_location(side.parting), side.parting->function,
                     side.callee.empty() ? "" : ", which calls ", side.callee);
}

std::string name_launch(const SuspectLaunch& launch) {
  std::string text = launch.location ? name_location(*launch.location) : "an unknown line";
  if (!launch.kernel.empty()) text += fmt::format(" ({})", launch.kernel);
  return launch.count > 1 ? fmt::format("{} x{}", text, launch.count) : text;
}

Verdict make_verdict(const Job& job, const Diagnosis& diagnosis, Symbolizer& symbolizer) {
  const Claim claim = claim_of(job, diagnosis);
  Verdict verdict{.kind = diagnosis.kind,
                  .certainty = diagnosis.certainty,
                  .culprits = diagnosis.culprits,
                  .summary = claim.text,
                  .notes = claim.notes};
  note_lapses(job, verdict, symbolizer);
  add_other_findings(job, diagnosis, verdict);
  add_rows(job, diagnosis, verdict, symbolizer);
  if (is_about_waiting(diagnosis)) {
    add_hang_report(diagnosis, claim, verdict, symbolizer);
  } else if (diagnosis.witness != nullptr) {
    add_failure_report(job, diagnosis, claim, verdict, symbolizer);
  }
  add_swallowed_raise(diagnosis, claim, verdict, symbolizer);
  mark_parting(verdict);
  add_doubt(diagnosis, verdict);
  verdict.next_step = advise(diagnosis);
  note_other_faults(job, diagnosis, verdict, symbolizer);
  if (diagnosis.shows_trouble() && diagnosis.kind != Kind::straggler &&
      diagnosis.kind != Kind::bad_value)
    verdict.bystanders = find_bystanders(job, diagnosis, symbolizer);
  note_capture(diagnosis, verdict, symbolizer);
  if (const auto* slow = diagnosis.as<analysis::found::Straggler>();
      slow != nullptr && slow->extra_computing)
    verdict.slow_part = slow->is_gpu_slow() ? "gpu" : "host";
  verdict.value = value_of(diagnosis);
  add_step(job, diagnosis, verdict);
  note_missing_storage(job, verdict, symbolizer);
  if (diagnosis.kind != Kind::cuda_error) note_gpu_faults(job, verdict);
  add_first_failure(job, verdict, symbolizer);
  if (const Record* witness = diagnosis.witness;
      !diagnosis.culprits.empty() && witness->is_summary()) {
    verdict.notes.push_back(fmt::format("the log of host {} has the full report on {}",
                                        witness->host, name_rank(witness->rank())));
  }
  add_gaps(job, diagnosis, verdict);
  return verdict;
}

}  // namespace ranktrace::report
