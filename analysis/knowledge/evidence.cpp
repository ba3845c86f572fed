#include "analysis/knowledge/evidence.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/knowledge/gpu_evidence.h"
#include "common/clock.h"
#include "common/gpu_errors.h"
#include "common/text.h"
#include "report/words/words.h"

namespace ranktrace::analysis {
namespace {

using common::contains;

bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(), [&](auto part) { return contains(text, part); });
}

template <typename Accept>
const Operation* find_latest(const Record& rank, Accept accept) {
  const auto found = std::find_if(rank.operations.rbegin(), rank.operations.rend(), accept);
  return found == rank.operations.rend() ? nullptr : &*found;
}

template <typename Accept>
const Operation* find_earliest(const Record& rank, Accept accept) {
  const auto found = std::find_if(rank.operations.begin(), rank.operations.end(), accept);
  return found == rank.operations.end() ? nullptr : &*found;
}

// The first of the failed operations after which none has succeeded.
const Operation* unrecovered_failure(const Record& rank) {
  const Operation* failure = nullptr;
  for (auto at = rank.operations.rbegin(); at != rank.operations.rend(); ++at) {
    if (!is_communication(*at) || (at->parent != 0 && at->runtime == record::Runtime::nccl))
      continue;
    // MPI's calls go on working after an error that the job has handled.
    const bool went_on = at->state == State::started && at->runtime == record::Runtime::mpi;
    if (at->state == State::completed || went_on) break;
    if (at->state == State::failed) failure = &*at;
  }
  return failure;
}

// MPI ends a waiting rank from within when a peer has aborted.
bool was_ended_by_mpi(const Record& rank, const Error& error) {
  const Operation* last = last_operation(rank);
  if (error.kind != ErrorKind::exit || !error.stack || last == nullptr ||
      last->state != State::started)
    return false;
  for (const NativeFrame& frame : error.stack->native) {
    const std::string_view module = frame.module ? common::base_name(frame.module->path) : "";
    if (!module.starts_with("libc.so"))
      return module.starts_with("libmpi") || module.starts_with("libopen-");
  }
  return false;
}

// torch's stores raise a plain RuntimeError when a peer does not come to make a group.
bool waited_in_vain_for_group(const Record& rank, const Error& error) {
  const Operation* last = last_operation(rank);
  return last != nullptr && last->state == State::failed && last->channel() == Channel::setup &&
         error.position == last->number && contains_any(error.message, {"imeout", "imed out"}) &&
         error.type == "RuntimeError";
}

}  // namespace

bool is_communication(const Operation& operation) {
  const OperationKind kind = operation.tag.kind;
  return kind != OperationKind::finalize && kind != OperationKind::free_group &&
         kind != OperationKind::wait;
}

Fate fate_of(const Record& rank) {
  if (const Error* error = fatal_error(rank)) {
    return follows_stop_request(rank, error->time) ? Fate::stopped : Fate::failed;
  }
  if (rank.end.how == Ending::exec) return Fate::finished;
  if (rank.end.how == Ending::exit) return rank.end.code == 0 ? Fate::finished : Fate::failed;
  if (rank.end.how == Ending::signal || rank.observed.launcher_kill_time != 0) return Fate::stopped;
  if (rank.observed.death_time == 0) return Fate::running;
  return follows_stop_request(rank, rank.observed.death_time) ? Fate::stopped : Fate::vanished;
}

std::string_view name_of(Fate fate) {
  constexpr std::array kNames{"running", "finished", "failed", "stopped", "vanished"};
  return kNames.at(static_cast<size_t>(fate));
}

bool has_failed_rank(const Job& job) {
  return std::any_of(job.ranks.begin(), job.ranks.end(), ended_badly);
}

bool has_finished(const Job& job) {
  return std::all_of(job.ranks.begin(), job.ranks.end(),
                     [](const Record& rank) { return fate_of(rank) == Fate::finished; });
}

const Error* fatal_error(const Record& rank) {
  for (const auto& error : rank.errors) {
    if (error->has(format::kFatal)) return error.get();
  }
  return nullptr;
}

bool is_transport_type(std::string_view type) {
  return type.starts_with("N4gloo") ||
         contains_any(type, {"DistNetworkError", "DistStoreError", "DistBackendError"});
}

bool is_communication_error(const Error& error) {
  if (error.kind == ErrorKind::mpi_error) return !error.has(format::kBadArgument);
  // A phrase such as "connection reset" is not enough: the job's own downloads can say that.
  return is_transport_type(error.thrown_type) || is_transport_type(error.type) ||
         contains_any(error.message,
                      {"gloo/transport/", "gloo/rendezvous/", "Gloo connectFullMesh",
                       "monitoredBarrier", "Watchdog caught collective", "NCCL operation timed out",
                       "watchdog detected operation timeout"});
}

bool is_control_flow(const Error& error) {
  return error.type == "SystemExit" || error.type == "KeyboardInterrupt" ||
         error.type == "GeneratorExit" || error.type == "StopIteration";
}

const Error* root_exception(const Error& error) {
  const Error* root = nullptr;
  for (const Error* cause = error.cause.get(); cause != nullptr; cause = cause->cause.get()) {
    if (!is_control_flow(*cause)) root = cause;
  }
  return root;
}

bool follows_stop_request(const Record& rank, int64_t time) {
  // Schedulers give a job up to a few minutes to save its state.
  constexpr int64_t kGracePeriod = 300 * common::kSecond;
  const int64_t asked = rank.stop.time;
  return asked != 0 && asked <= time && time - asked < kGracePeriod;
}

bool lost_its_peers(const Record& rank) {
  if (lost_nccl_peers(rank)) return true;
  const Operation* failure = unrecovered_failure(rank);
  return failure != nullptr &&
         std::any_of(rank.throws.begin(), rank.throws.end(), [&](const ThrowSite& site) {
           return site.last_position >= failure->number && is_transport_type(site.type);
         });
}

bool is_symptom(const Record& rank, const Error& error) {
  if (follows_stop_request(rank, error.time) || was_ended_by_mpi(rank, error)) return true;
  if (const Error* call = call_behind(rank, &error)) return is_transport_failure(*call);
  if (const auto code = cuda_error_in(error)) return *code == common::kPeerMemoryError;
  if (lost_its_peers(rank) || gave_up_on_nccl(rank, error) || waited_in_vain_for_group(rank, error))
    return true;
  if (error.has(format::kTruncation)) {
    // In a collective, the root's count may as well be the wrong one.
    const Operation* operation = open_operation(rank);
    return operation == nullptr || operation->channel() == record::Channel::collective;
  }
  for (const Error* link = &error; link != nullptr; link = link->cause.get()) {
    if (is_communication_error(*link)) return true;
  }
  return false;
}

const Operation* last_operation(const Record& rank) {
  return find_latest(rank, [](const Operation& operation) { return operation.parent == 0; });
}

const Operation* last_communication(const Record& rank) {
  return find_latest(rank, [](const Operation& operation) {
    return operation.parent == 0 && is_communication(operation);
  });
}

const Operation* open_operation(const Record& rank) {
  if (const Operation* failure = unrecovered_failure(rank)) return failure;
  if (const Operation* blocking = find_latest(rank, [](const Operation& operation) {
        return operation.state == State::started && operation.parent == 0 &&
               is_communication(operation);
      })) {
    return blocking;
  }
  // The waits of torch and NCCL are not seen, so there any unfinished work counts.
  if (const Operation* awaited = find_earliest(rank, [](const Operation& operation) {
        return operation.state == State::awaited ||
               (operation.state == State::posted && operation.runtime != record::Runtime::mpi);
      })) {
    return awaited;
  }
  return find_latest(rank,
                     [](const Operation& operation) { return operation.state == State::started; });
}

const Operation* unfinished_without_storage(const Record& rank) {
  // A call that was refused, and whose error the job survived, is over.
  const Operation* open = open_operation(rank);
  return find_latest(rank, [&](const Operation& operation) {
    const bool faulted = open_fault(rank) != nullptr && operation.sequence != 0;
    return operation.tag.lacks_storage() && operation.state != State::completed &&
           (operation.state != State::failed || &operation == open || faulted);
  });
}

bool waits_for(const Record& rank, const Operation& operation, const Record& other) {
  if (operation.channel() == Channel::send || operation.channel() == Channel::receive ||
      operation.tag.kind == OperationKind::probe) {
    return global_peer(rank, operation) == other.rank();
  }
  const Group* group = rank.find_group(operation.group);
  return group != nullptr && group->includes(other.rank()) && !has_completed(other, operation);
}

bool has_made(const Record& rank, const Operation& operation) {
  const Group* group = rank.find_group(operation.group);
  return group != nullptr &&
         (operation.channel() == Channel::setup ? group->setups : group->collectives) >=
             operation.sequence;
}

bool has_completed(const Record& other, const Operation& operation) {
  if (other.find_group(operation.group) != nullptr && !has_made(other, operation)) return false;
  const Operation* own =
      find_latest(other, [&](const Operation& each) { return has_same_number(each, operation); });
  return operation.channel() <= Channel::collective && own != nullptr &&
         own->state == State::completed;
}

std::optional<int64_t> departure_time(const Record& rank) {
  const Operation* last = last_operation(rank);
  if (last != nullptr && last->tag.kind == OperationKind::finalize) return last->start_time;
  const format::End& end = rank.end;
  if (end.shutdown_time != 0) return end.shutdown_time;
  return end.how == Ending::exit ? std::optional(end.time) : std::nullopt;
}

std::optional<int64_t> free_departure(const Record& rank) {
  const auto time = departure_time(rank);
  const bool is_free = time && fatal_error(rank) == nullptr && !lost_its_peers(rank) &&
                       !follows_stop_request(rank, *time);
  return is_free ? time : std::nullopt;
}

bool may_come_back(const Record& rank) {
  const Operation* last = last_operation(rank);
  return last != nullptr && last->tag.kind == OperationKind::finalize &&
         last->runtime == record::Runtime::torch && rank.end.shutdown_time == 0 &&
         rank.end.how != Ending::exit;
}

const Operation& place_of_wait(const Record& rank, const Operation& open) {
  const Operation* last = last_operation(rank);
  const bool is_waiting = last != nullptr && last->tag.kind == record::OperationKind::wait &&
                          last->state != record::State::completed;
  return is_waiting ? *last : open;
}

bool synchronizes(const Operation& operation, const Group& group) {
  const format::Tag& tag = operation.tag;
  const bool is_even = (tag.flags & format::kUneven) == 0;
  if (!group.remote_members.runs.empty() || operation.channel() > Channel::collective) return false;
  switch (tag.kind) {
    case OperationKind::init:
    case OperationKind::create_group:
    case OperationKind::barrier: return true;
    case OperationKind::all_reduce:
    case OperationKind::all_gather:
    case OperationKind::reduce_scatter:
    case OperationKind::all_to_all:
      return is_even && tag.receive.count > 0;  // An empty one may return at once.
    default: return false;
  }
}

std::string key_of(const Stack* stack) {
  std::string key;
  if (stack == nullptr) return key;
  for (const auto& frame : stack->python)
    key += fmt::format("|{}:{}", frame.source.path, frame.line);
  for (const auto& frame : stack->native) {
    key += fmt::format("|{}+{:x}", frame.module ? frame.module->path : "", frame.address);
  }
  return key;
}

int64_t last_seen_time(const Record& rank) {
  for (const int64_t time : {rank.end.time, rank.observed.death_time}) {
    if (time != 0) return time;
  }
  return rank.copy_time;
}

}  // namespace ranktrace::analysis
