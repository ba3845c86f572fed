#include "report/verdict/rank_report.h"

#include <fmt/format.h>

#include "analysis/knowledge/evidence.h"
#include "analysis/knowledge/gpu_evidence.h"
#include "common/text.h"
#include "report/verdict/gpu_report.h"
#include "report/words/words.h"

namespace ranktrace::report {
namespace {

using record::ErrorKind;

std::string headline_of(const Explanation& error, bool is_fatal) {
  switch (error.kind) {
    case ErrorKind::python_exception:
    case ErrorKind::cpp_exception: return (is_fatal ? "uncaught " : "raised ") + error.name;
    case ErrorKind::signal: return "fatal signal " + error.name;
    case ErrorKind::mpi_error: return "fatal " + error.name;
    case ErrorKind::mpi_abort: return "called " + error.name;
    case ErrorKind::sanitizer: return "was ended for " + error.name;
    case ErrorKind::cuda_error:
    case ErrorKind::nccl_error: return error.name;
    case ErrorKind::exit: break;
  }
  return "exited with " + error.name;
}

bool is_leaving(const Explanation& error) {
  return error.kind == ErrorKind::exit || error.kind == ErrorKind::mpi_abort;
}

// torch's DataLoader names the pid of a worker that died.
bool names_worker(const Error& error, int pid) {
  return common::contains(error.message, fmt::format(" {})", pid)) ||
         common::contains(error.message, fmt::format(" {},", pid));
}

const Record* worker_behind(const Job& job, const Record& rank, const Error& error) {
  for (const Record& worker : job.workers) {
    if (worker.rank() != rank.rank() || fatal_error(worker) == nullptr) continue;
    if (names_worker(error, worker.identity.pid)) return &worker;
  }
  return nullptr;
}

void take_location(RankReport& report, const Frame* frame) {
  if (frame == nullptr || report.location) return;
  report.location = *frame;
  report.location_is_cause = true;
}

void add_worker(const Record& worker, RankReport& report, Symbolizer& symbolizer) {
  std::vector<Explanation> errors = explain(worker, *fatal_error(worker), symbolizer);
  errors.front().relation = fmt::format("its worker, pid {}, ended with", worker.identity.pid);
  take_location(report, innermost_user_frame(errors.front().trace));
  report.errors.insert(report.errors.end(), errors.begin(), errors.end());
}

// A killed worker leaves nothing, but it may have given its stack while the rank waited for it.
void add_lost_worker(const Error& error, RankReport& report, Symbolizer& symbolizer) {
  if (!error.message.starts_with("DataLoader worker (pid")) return;
  const bool has_exited = std::ranges::any_of(report.errors, [](const Explanation& each) {
    return common::contains(each.message, "with exit code");
  });
  if (!has_exited) {
    report.notes.emplace_back(
        "its DataLoader worker left no error, so it was probably killed, as for lack of memory");
  }
  const analysis::Snapshot& last = report.rank->snapshots[record::format::kOfWorker];
  if (!last.stack || last.position != error.position || !names_worker(error, last.thread)) return;
  report.worker_pid = last.thread;
  report.worker_stack = trace_of(*report.rank, last, symbolizer);
  take_location(report, innermost_user_frame(report.worker_stack));
}

void add_missing_storage(RankReport& report, Symbolizer& symbolizer) {
  const Record& rank = *report.rank;
  const Operation* operation = unfinished_without_storage(rank);
  if (operation == nullptr) return;
  const auto site = site_of(rank, *operation, symbolizer);
  take_location(report, site ? &*site : nullptr);
  report.notes.push_back(fmt::format("{}{}: {}", name_operation(rank, *operation),
                                     name_location(site, " at "),
                                     describe_missing_storage(*operation)));
}

// Whether `error` came from a library's handler of `handled`, with none of the user's code between.
bool is_from_library_handler(const Explanation& error, const Explanation& handled) {
  if (handled.relation != kWhileHandling || handled.trace.empty()) return false;
  const Frame& catcher = handled.trace.front();
  const Frame* own = innermost_user_frame(error.trace);
  return own != nullptr &&
         std::any_of(own + 1, error.trace.data() + error.trace.size(), [&](const Frame& frame) {
           return frame.file == catcher.file && frame.function == catcher.function;
         });
}

void add_errors(const Job& job, const Error& error, RankReport& report, Symbolizer& symbolizer) {
  const Record& rank = *report.rank;
  report.errors = explain(rank, error, symbolizer);
  report.headline = headline_of(report.errors.front(), error.has(format::kFatal));
  if (const Record* worker = worker_behind(job, rank, error)) {
    add_worker(*worker, report, symbolizer);
  } else {
    add_lost_worker(error, report, symbolizer);
  }
  // A handler that only prints and leaves is not the cause.
  if (is_leaving(report.errors.front()) && report.errors.size() > 1) {
    take_location(report, innermost_user_frame(report.errors[1].trace));
  }
  // Nor is one that only wraps an exception in another, or a library's that fails in turn.
  auto root = report.errors.begin();
  while (root + 1 != report.errors.end() &&
         (is_wrapped(root[1]) || is_from_library_handler(*root, root[1])))
    ++root;
  for (; root != report.errors.begin(); --root)
    take_location(report, innermost_user_frame(root->trace));
  for (const Explanation& each : report.errors)
    take_location(report, innermost_user_frame(each.trace));
}

// The failed call comes first, and what the job made of it only as a line.
void add_failed_call(const Error& call, const Error* ending, RankReport& report,
                     Symbolizer& symbolizer) {
  const Record& rank = *report.rank;
  report.errors = explain(rank, call, symbolizer);
  report.headline = headline_of(report.errors.front(), true);
  if (ending != nullptr && ending != &call) {
    Explanation then = explain(rank, *ending, symbolizer).front();
    Trace& trace = report.errors.front().trace;
    if (then.kind == ErrorKind::cpp_exception && innermost_user_frame(trace) == nullptr) {
      trace = std::move(then.trace);
    }
    then.trace.clear();
    then.relation = then.kind == ErrorKind::exit ? "then it exited with" : "then came";
    report.errors.push_back(std::move(then));
  }
  take_location(report, innermost_user_frame(report.errors.front().trace));
}

// Python prints such an exception and goes on, so it may explain what the rank did next.
void note_thread_errors(RankReport& report, Symbolizer& symbolizer) {
  for (const auto& error : report.rank->errors) {
    if (error->has(format::kFatal)) return;
    const Explanation explained = explain(*report.rank, *error, symbolizer).front();
    const Frame* frame = innermost_user_frame(explained.trace);
    report.notes.push_back(fmt::format("earlier, one of its threads ended with {}{}",
                                       explained.name,
                                       frame == nullptr ? "" : " at " + name_location(*frame)));
  }
}

}  // namespace

void note_gaps(RankReport& report, Symbolizer& symbolizer) {
  for (const std::string& problem : symbolizer.take_problems()) {
    report.notes.push_back("some frames are shown without names: " + problem);
  }
  const Trace& trace = report.errors.empty() ? report.stack : report.errors.front().trace;
  const auto bare = std::find_if(trace.rbegin(), trace.rend(), [](const Frame& frame) {
    return frame.origin == analysis::Origin::user && frame.file.empty() && !frame.function.empty();
  });
  if (bare != trace.rend() && !report.location_is_cause) {
    report.notes.push_back(fmt::format("it was in {}; build {} with -g to get the line",
                                       bare->function, common::base_name(bare->module)));
  }
  if (report.location && report.location->is_approximate) {
    report.notes.emplace_back(
        "inductor fused several lines into this kernel; backend=\"aot_eager\" gives the exact one");
  }
  if (report.rank->has(format::kTorchFallback)) {
    report.notes.emplace_back(
        "torch was traced by the Python fallback, without the storage guard; "
        "`ranktrace path` builds the adapter");
  }
  if (report.rank->has(format::kUnknownPython)) {
    report.notes.emplace_back(
        "this version of Python is unknown to ranktrace, so only exceptions have Python frames");
  }
}

std::optional<Frame> user_frame_of(const Record& rank, const analysis::Stack* stack,
                                   Symbolizer& symbolizer) {
  const Trace trace = trace_of(rank, stack, symbolizer);
  const Frame* frame = innermost_user_frame(trace);
  return frame == nullptr ? std::nullopt : std::optional(*frame);
}

std::optional<Frame> site_of(const Record& rank, const Operation& operation,
                             Symbolizer& symbolizer) {
  return user_frame_of(rank, operation.site.get(), symbolizer);
}

const std::optional<Frame>& Sites::of(const Record& rank, const Operation& operation) {
  const auto [entry, is_new] =
      known_.try_emplace({operation.site.get(), rank.start_folder, rank.torch_folder});
  if (is_new) entry->second = site_of(rank, operation, symbolizer_);
  return entry->second;
}

RankReport make_rank_report(const Job& job, const Record& rank, const Error* error,
                            const Operation* operation, Symbolizer& symbolizer) {
  symbolizer.take_problems();
  RankReport report{.rank = &rank};
  // An exception has a line of its own, wherever an earlier operation went wrong.
  const bool is_raised = error != nullptr && error->kind == ErrorKind::python_exception;
  const bool has_own_line = is_raised && open_fault(rank) == nullptr;
  const bool is_failed_call = error != nullptr && error->kind == ErrorKind::nccl_error;
  const Error* call = is_failed_call ? error : failed_gpu_call_before(rank, error);
  if (!has_own_line) add_missing_storage(report, symbolizer);
  // Python's traceback of a failed call says more than the call's own stack.
  if (call != nullptr && !(is_raised && !follows_stop_request(rank, error->time))) {
    add_failed_call(*call, error, report, symbolizer);
  } else if (error != nullptr) {
    add_errors(job, *error, report, symbolizer);
  }
  if (has_own_line) add_missing_storage(report, symbolizer);
  if (!report.location && operation != nullptr &&
      operation->tag.kind == record::OperationKind::finalize) {
    // A handler that finalizes has the exception to show, and otherwise the call is the cause.
    if (operation->handling && !is_control_flow(*operation->handling)) {
      for (Explanation& handled : explain(rank, *operation->handling, symbolizer)) {
        handled.relation = kWhileHandling;
        take_location(report,
                      innermost_user_frame(report.errors.emplace_back(std::move(handled)).trace));
      }
    }
    const auto site = site_of(rank, *operation, symbolizer);
    take_location(report, site ? &*site : nullptr);
  }
  if (!report.location && operation != nullptr)
    report.location = site_of(rank, *operation, symbolizer);
  note_thread_errors(report, symbolizer);
  add_gpu_evidence(report, call, error, symbolizer);
  note_gaps(report, symbolizer);
  return report;
}

}  // namespace ranktrace::report
