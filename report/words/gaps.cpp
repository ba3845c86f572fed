#include "report/words/gaps.h"

#include <fmt/format.h>

#include "report/words/words.h"

namespace ranktrace::report {
namespace {

using Why = analysis::Gap::Why;

size_t shortest_history(const Job& job, const analysis::RankSet& ranks) {
  size_t history = SIZE_MAX;
  for (const int rank : ranks) history = std::min(history, job.find(rank)->operations.size());
  return history;
}

std::string name_group_of(const Job& job, const analysis::Gap& gap) {
  const Record* member = gap.ranks.empty() ? nullptr : job.find(gap.ranks.front());
  for (auto at = job.ranks.begin(); member == nullptr && at != job.ranks.end(); ++at) {
    if (at->find_group(gap.group) != nullptr) member = &*at;
  }
  return member == nullptr ? "" : name_group(*member, gap.group);
}

}  // namespace

std::string describe_gap(const Job& job, const analysis::Gap& gap) {
  const std::string who = gap.ranks.empty() ? "some ranks" : name_ranks(gap.ranks);
  switch (gap.why) {
    case Why::no_record:
      return job.find_cut_off() != nullptr
                 ? fmt::format("{} could not be asked, because the job's store was gone", who)
                 : fmt::format("no readable record of {} is here", who);
    case Why::silent_node: return name_hosts(job.silent_hosts) + " gave no answer";
    case Why::no_operations:
      return (gap.ranks.empty() ? "" : fmt::format("no call of {} is in a dump; ", who)) +
             "TORCH_FR_BUFFER_SIZE, or TORCH_NCCL_TRACE_BUFFER_SIZE, must be above 0";
    case Why::outdated: return fmt::format("the job went on after {} had been dumped", who);
    case Why::dropped:
      return fmt::format("{} made more groups than a record holds, and those were not checked",
                         who);
    case Why::forgotten_group:
      return "the collectives on one of the groups that were freed did not agree; a record keeps "
             "only its latest 1,024 groups";
    case Why::unknown_call:
      return fmt::format("{} made calls that this ranktrace does not know; upgrade it", who);
    case Why::unknown_value:
      return fmt::format("a newer ranktrace recorded more on {} than this one reads", who);
    case Why::history_cut:
      return fmt::format("only the last {} operations are left of {}",
                         shortest_history(job, gap.ranks), who);
    case Why::history_unread:
      return fmt::format(
          "only each rank's last {} operations were compared; report --history N reads more",
          shortest_history(job, gap.ranks));
    case Why::hidden_work:
      return fmt::format("{} may have unfinished work that is older than the dump reaches", who);
    case Why::unaligned_group:
      return fmt::format(
          "group {} was not compared, since the ranks may number its calls differently",
          name_group_of(job, gap));
    case Why::end_unseen:
      return fmt::format("{} may still wait in an operation whose end is not reported", who);
    case Why::start_unseen:
      return std::string("it is not known which GPUs have started their operations") +
             (job.is_imported() ? "; dumps show that with TORCH_NCCL_ENABLE_TIMING=1" : "");
    case Why::call_unhooked:
      return fmt::format("{} may wait in an MPI call that ranktrace does not record", who);
    case Why::gpu_work_unseen:
      return fmt::format("{} may wait for a kernel, a CUDA graph or a custom collective", who);
    case Why::other_job:
      return "spawned and connected processes are a job of their own, with their own records";
    case Why::duration_unknown: break;
  }
  return "dumps do not show how long a wait has lasted, so the job is assumed to hang";
}

std::string name_dead_end(const Job& job, const analysis::Gap& gap) {
  const std::string who = gap.ranks.empty() ? "a rank" : name_ranks(gap.ranks);
  switch (gap.why) {
    case Why::no_record:
      return job.is_imported() ? "a rank without a dump" : "a rank without a record";
    case Why::no_operations: return who + ", whose dump holds no call";
    case Why::outdated: return "a rank without a current dump";
    case Why::unaligned_group: return "a group whose calls cannot be compared";
    case Why::other_job: return "processes that were spawned or connected";
    case Why::gpu_work_unseen: return who + ", whose GPU is busy with work that was not recorded";
    default: return who + ", which may be waiting in something that was not recorded";
  }
}

}  // namespace ranktrace::report
