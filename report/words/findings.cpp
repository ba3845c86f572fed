#include "report/words/findings.h"

#include <fmt/format.h>

#include <set>

#include "analysis/knowledge/evidence.h"
#include "common/signal_names.h"
#include "common/timing.h"
#include "report/words/calls.h"
#include "report/words/gaps.h"
#include "report/words/gpus.h"
#include "report/words/slowness.h"
#include "report/words/values.h"
#include "report/words/words.h"

namespace ranktrace::report {
namespace {

namespace found = analysis::found;
using analysis::Call;
using analysis::Gap;
using Part = found::Standstill::Part;

constexpr std::array kAttributeNames{
    "operation", "root",  "reduction",       "type",
    "size",      "shape", "list of members", "number of operations"};

std::string name_of_call(const Call& call) { return name_operation(*call.rank, *call.operation); }

int64_t whole_seconds(int64_t time) { return time / common::kSecond; }

// One function for each kind of finding.
struct Wording {
  const Job& job;
  const Finding& finding;

  [[nodiscard]] std::string own_operation() const {
    return name_operation(*finding.witness, *finding.operation);
  }

  // For a failure or a wait that no rank explains, in a job on several hosts.
  [[nodiscard]] std::vector<std::string> advice_on_network() const {
    std::set<std::string_view> hosts;
    for (const Record& rank : job.ranks) hosts.insert(rank.host);
    if (hosts.size() < 2) return {};
    return {
        fmt::format("all {} hosts gave their records, and no rank is late or gone; check the "
                    "network between them",
                    hosts.size())};
  }

  Claim operator()(const auto& what) const { return claim_of(job, finding, what); }

  Claim operator()(const found::Nothing& /*what*/) const {
    const bool runs = std::any_of(job.ranks.begin(), job.ranks.end(), [](const Record& rank) {
      return fate_of(rank) == analysis::Fate::running;
    });
    uint64_t operations = 0;
    for (const Record& rank : job.ranks) operations += rank.operation_count;
    return {fmt::format("healthy{}: {} operations on {} rank{}", runs ? " so far" : "", operations,
                        job.ranks.size(), job.ranks.size() == 1 ? "" : "s")};
  }

  Claim operator()(const found::Unchecked& /*what*/) const {
    if (job.ranks.empty()) return {"no record can be read"};
    if (finding.limits.front().why == Gap::Why::forgotten_group)
      return {"the ranks' calls differ somewhere that the records no longer show"};
    if (job.declares(Gap::Why::no_operations)) return {"the dumps hold no operation"};
    return {fmt::format("the {} that could be read show no failure, but they are not the whole job",
                        job.is_imported() ? "dumps" : "records")};
  }

  Claim operator()(const found::Failure& what) const {
    Claim claim;
    if (what.passed_on_as != nullptr) {
      claim.notes.push_back(fmt::format("the job passed it on to the other ranks, which raised {}",
                                        what.passed_on_as->type));
    }
    const Operation* receive = what.truncated;
    if (const int sender = receive == nullptr ? -1 : global_peer(*finding.witness, *receive);
        sender >= 0) {
      claim.notes.push_back(fmt::format(
          "{} sent more than the {} x {} that the receiver had room for", name_rank(sender),
          receive->tag.receive.count, name_element(receive->tag.receive)));
    }
    return claim;
  }

  Claim operator()(const found::GpuFault& what) const {
    Claim claim;
    if (!what.faulted_later.empty())
      claim.notes.push_back(name_ranks(what.faulted_later) + " had a CUDA fault too, later");
    // Any earlier kernel may have faulted.
    if (finding.operation != nullptr && finding.operation->is_open_or_failed())
      claim.before_call = ", seen before the end of ";
    if (what.without_storage != nullptr) {
      claim.text = fmt::format("had {} from a buffer without storage in {}",
                               name_cuda_error(finding.witness->gpu.fault->code),
                               name_operation(*finding.witness, *what.without_storage));
    }
    return claim;
  }

  Claim operator()(const found::Killed& what) const {
    const Record& rank = *finding.witness;
    const char* verb = finding.culprits.size() == 1 ? "was" : "were";
    if (!what.left_no_mark) {
      return {fmt::format("{} killed by {} from pid {}", verb,
                          common::signal_name(rank.stop.signal), rank.stop.sender)};
    }
    return {fmt::format("{} killed from outside", verb),
            {"it ended without a trace, as after SIGKILL; look for the out-of-memory killer in "
             "dmesg on " +
             rank.host}};
  }

  Claim operator()(const found::MissingStorage& /*what*/) const {
    return {"gave " + own_operation() + " a buffer without storage"};
  }

  Claim operator()(const found::Unwinding& /*what*/) const {
    return {.notes = {fmt::format("while handling that exception, {} called {}, which the "
                                  "others did not call",
                                  name_rank(finding.witness->rank()), own_operation())}};
  }

  Claim operator()(const found::LeftEarly& what) const {
    const Record& rank = *finding.witness;
    const bool is_by_finalize = what.has_finalized && finding.error == nullptr;
    Claim claim{is_by_finalize ? "left the job early by calling " + finding.operation->name
                               : "exited early"};
    if (rank.end.how == record::Ending::exit && !is_by_finalize)
      claim.text += fmt::format(" with status {}", rank.end.code);
    if (finding.kind != Kind::exited) claim.text.clear();  // A failed call says more.
    if (what.skipped_mpi_finalize) claim.notes.emplace_back("it never called MPI_Finalize");
    if (const analysis::Error* crash = crash_in_shutdown(rank)) {
      claim.notes.push_back(fmt::format("it then crashed with {} while Python shut down",
                                        common::signal_name(crash->code)));
    }
    return claim;
  }

  Claim operator()(const found::Mismatch& what) const {
    const Call& own = what.own;
    const Call& usual = what.usual;
    if (what.has_parted_earlier) {
      return {.text = fmt::format("called {} where the other ranks made a different call",
                                  own_operation()),
              .notes = {fmt::format("from then on, each of its collectives was paired with the "
                                    "wrong one on the other ranks, which first showed in {}",
                                    name_of_call(usual.operation != nullptr ? usual : own))},
              .ends_in_aside = true};
    }
    const std::string operation = name_of_call(own.operation != nullptr ? own : usual);
    const char* attribute = kAttributeNames.at(static_cast<size_t>(what.attribute));
    if (finding.culprits.empty())
      return {fmt::format("the ranks disagree on the {}, with no majority, in {}", attribute,
                          operation)};
    if (own.operation == nullptr) return {fmt::format("never called {}, and left", operation)};
    if (usual.operation == nullptr)
      return {.text = fmt::format("called {}, which the others never did", operation),
              .ends_in_aside = true};
    if (own.operation->tag.kind != usual.operation->tag.kind ||
        own.operation->name != usual.operation->name) {
      return {.text = fmt::format("called {} where the others called {}", operation,
                                  usual.operation->name),
              .ends_in_aside = true};
    }
    return {
        fmt::format("called {} with a different {} than the other ranks", operation, attribute)};
  }

  Claim operator()(const found::ForgottenMismatch& what) const {
    return {
        fmt::format("{} on the {} of a collective on group {}, older than the records reach",
                    finding.culprits.empty() ? "the ranks disagreed" : "differed from the others",
                    what.is_in_arguments ? "type or size" : "kind, root or reduction",
                    name_group(*finding.witness, what.group))};
  }

  Claim operator()(const found::SkippedGroup& /*what*/) const {
    return {"did not make the call of new_group that the others made",
            {"from then on, each new group was paired with the wrong one on the other ranks",
             "every rank must make every call of new_group, even for a group that it is not in"}};
  }

  [[nodiscard]] Claim what_stood_still(const std::vector<found::Standstill>& standstills) const {
    const found::Standstill& first = standstills.front();
    const auto at_gpu = std::count_if(standstills.begin(), standstills.end(),
                                      [](const auto& each) { return each.is_at_gpu(); });
    if (at_gpu == 0 && !job.is_imported()) {
      return {
          .text = first.part == Part::process ? ", stopped by a signal or a debugger" : ", stuck",
          .wants_last_call = true};
    }
    if (standstills.size() > 1) {
      return {at_gpu == 0                         ? ": their hosts stopped"
              : at_gpu == std::ssize(standstills) ? ": their GPUs stopped"
                                                  : ": a host or a GPU stopped on each"};
    }
    if (at_gpu == 0)
      return {.text = ": its host stopped", .wants_last_call = finding.operation != nullptr};
    if (first.part == Part::gpu_under_host)
      return {.text = ": its GPU never ended its kernels, and its host waits for them",
              .wants_last_call = true};
    return {fmt::format(": its GPU never {} {}",
                        first.part == Part::gpu_before_operation ? "started" : "finished",
                        name_of_call(first.operation))};
  }

  Claim operator()(const found::Stuck& what) const {
    const int64_t seconds =
        std::max<int64_t>(whole_seconds(finding.duration + common::kSecond / 2), 1);
    const bool is_timed = !job.declares(Gap::Why::duration_unknown);
    if (finding.culprits.empty()) {
      return {
          .text = fmt::format("a wait{} may be for any of {}, with no single culprit; the first is",
                              is_timed ? fmt::format(" of {} s", seconds) : "",
                              name_ranks(what.suspects)) +
                  (job.is_imported() && finding.operation == nullptr ? " idle" : ""),
          .wants_last_call = !job.is_imported() || finding.operation != nullptr};
    }
    Claim claim = what_stood_still(what.standstills);
    claim.text.insert(0, is_timed ? fmt::format("kept the others waiting for {} s", seconds)
                                  : "kept the others waiting");
    if (!what.suspects.empty())
      claim.notes.push_back(fmt::format("the waits may also be for {}", name_ranks(what.suspects)));
    const auto has_part = [&](Part part) {
      return std::any_of(what.standstills.begin(), what.standstills.end(),
                         [&](const found::Standstill& each) { return each.part == part; });
    };
    if (has_part(Part::gpu_before_operation) && job.is_imported()) {
      claim.notes.emplace_back(
          "look at the kernels that were launched just before that operation: one has not ended");
    }
    if (has_part(Part::gpu_in_operation))
      claim.notes.emplace_back(
          "look for a CUDA error in the log, and for an Xid in dmesg on the host");
    if (has_part(Part::host) && job.is_imported()) {
      claim.notes.emplace_back(
          "a dump does not say whether its host was busy, had failed, or waited in another "
          "backend");
    }
    return claim;
  }

  Claim operator()(const found::LostNode& /*what*/) const {
    if (const Record* cut_off = job.find_cut_off()) {
      return {fmt::format("the job's store at {} stopped answering", cut_off->store_address),
              {"its host may be down, or the job has ended there; read that host's log first"}};
    }
    return {name_hosts(job.silent_hosts) + " stopped answering",
            {"the node may be down or cut off from the others, or its watcher was killed"}};
  }

  Claim operator()(const found::UnexplainedWait& what) const {
    const std::string wait = job.declares(Gap::Why::duration_unknown)
                                 ? "a wait in " + name_of_call({finding.waits.front().rank,
                                                                finding.waits.front().operation})
                                 : fmt::format("a wait of {} s", whole_seconds(finding.duration));
    if (const Call& started = what.started_by_all; started.operation != nullptr) {
      const std::string work =
          started.operation->is_hidden_in_replay()
              ? fmt::format("replay {} of a CUDA graph", started.operation->replay)
              : name_of_call(started);
      return {fmt::format("every GPU started {}, and none finished it in {} s", work,
                          std::max<int64_t>(whole_seconds(finding.duration), 1)),
              describe_network(job, started)};
    }
    const auto gap =
        std::find_if(finding.limits.begin(), finding.limits.end(),
                     [](const Gap& each) { return each.why != Gap::Why::start_unseen; });
    if (gap != finding.limits.end()) return {wait + " leads to " + name_dead_end(job, *gap)};
    if (!what.has_operation_under_way)
      return {wait + " was for the ranks' own GPUs, which were all busy with other work"};
    if (!job.is_imported())
      return {wait + " has no cause that the records show", advice_on_network()};
    return {
        wait + (what.has_timed_out ? " was given up, though the dumps show no rank that it lacks"
                                   : " lacks no rank, as far as the dumps show"),
        {"a rank may have come too late; else check the network and the GPUs"}};
  }

  Claim operator()(const found::TransportFailure& what) const {
    const Record& rank = *finding.witness;
    Claim claim{fmt::format("lost {} network first, with {}",
                            finding.culprits.size() == 1 ? "its" : "their",
                            name_nccl_result(finding.error->code))};
    if (!what.failed_later.empty())
      claim.notes.push_back("then NCCL failed on " + name_ranks(what.failed_later) + " too");
    claim.notes.push_back(
        fmt::format("look at the network adapters of host {}{}", rank.host,
                    what.is_at_own_end ? "" : ", and at the other end of that link"));
    return claim;
  }

  Claim operator()(const found::BrokenCommunication& what) const {
    return {fmt::format("communication failed on {}, and the cause is not known",
                        name_ranks(what.failed)),
            finding.kind == Kind::comm_error ? advice_on_network() : std::vector<std::string>()};
  }

  Claim operator()(const found::StoppedJob& what) const {
    using Doubt = found::StoppedJob::Doubt;
    const std::string_view signal = common::signal_name(what.signal);
    const int64_t seconds = whole_seconds(what.longest_wait);
    switch (what.doubt) {
      case Doubt::long_wait:
        return {
            fmt::format("the job was stopped by {} during a wait of {} s, whose cause is not known",
                        signal, seconds)};
      case Doubt::absent_rank:
        return {fmt::format("the job was stopped by {}, perhaps because of a rank without a record",
                            signal)};
      case Doubt::launcher_without_plugin:
        return {
            "all ranks were killed at once, as MPICH's launcher also does when one of them dies",
            {"to tell the two apart, set LD_PRELOAD for mpirun itself, or use ranktrace run"}};
      case Doubt::none: break;
    }
    Claim claim{fmt::format("the whole job was stopped by {}", signal)};
    if (!what.awaited.empty()) {
      claim.notes.push_back(
          fmt::format("by then, the others had been waiting for {} for {} s, which is less than "
                      "RANKTRACE_STALL_SECONDS",
                      name_ranks(what.awaited), seconds));
    } else if (what.longest_wait >= timing::kNotableWait) {
      claim.notes.push_back(fmt::format("by then, a rank had been waiting for {} s", seconds));
    }
    return claim;
  }
};

}  // namespace

Claim claim_of(const Job& job, const Finding& finding) {
  return std::visit(Wording{job, finding}, finding.what);
}

}  // namespace ranktrace::report
