#include "report/verdict/explain.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/knowledge/evidence.h"
#include "analysis/symbols/merge.h"
#include "analysis/symbols/names.h"
#include "analysis/symbols/origin.h"
#include "common/gpu_errors.h"
#include "common/signal_names.h"
#include "common/text.h"
#include "report/words/words.h"

namespace ranktrace::report {
namespace {

using record::ErrorKind;

std::span<const analysis::PythonFrame> python_of(const analysis::Stack* stack) {
  return stack == nullptr ? std::span<const analysis::PythonFrame>() : stack->python;
}

std::string describe_signal(const Error& error) {
  if (!error.machine_state) return {};
  if (error.sender != 0) return fmt::format("sent by pid {}", error.sender);
  if (error.has(format::kStackOverflow)) return "stack overflow";
  if (error.code == SIGABRT) return "the program called abort";
  if (error.detail <= 0) return "the program sent this signal to itself";
  switch (error.code) {
    case SIGSEGV:
      if (error.detail == SI_KERNEL) return "invalid address";
      return fmt::format(error.detail == SEGV_ACCERR
                             ? fmt::runtime("no permission for address {:#x}")
                             : fmt::runtime("nothing is mapped at address {:#x}"),
                         error.address);
    case SIGBUS:
      return fmt::format("address {:#x} has no backing; is /dev/shm or a disk full?",
                         error.address);
    case SIGFPE:
      return error.detail == FPE_INTDIV ? "integer division by zero" : "arithmetic fault";
    case SIGILL: return "illegal instruction";
    default: return {};
  }
}

// torch appends its own C++ stack to a message; ours follows it anyway.
std::string without_stack(const std::string& message) {
  const size_t end =
      std::min({message.find("\nException raised from "), message.find("\nC++ CapturedTraceback:"),
                message.find_last_not_of(" \n") + 1});
  return message.substr(0, end);
}

Explanation headline_of(const Error& error, ErrorKind kind) {
  Explanation explanation{.kind = kind, .message = without_stack(error.message)};
  switch (kind) {
    case ErrorKind::python_exception: explanation.name = error.type; break;
    case ErrorKind::cpp_exception:
      explanation.name = analysis::shorten(analysis::demangle_type(error.thrown_type));
      break;
    case ErrorKind::signal:
      explanation.name = common::signal_name(error.code);
      explanation.message = describe_signal(error);
      break;
    case ErrorKind::mpi_error:
      explanation.name = error.type.empty() ? "MPI error" : "error in " + error.type;
      break;
    case ErrorKind::mpi_abort:
      explanation.name = fmt::format("MPI_Abort with code {}", error.code);
      break;
    case ErrorKind::sanitizer: explanation.name = "a sanitizer's error"; break;
    case ErrorKind::exit: explanation.name = fmt::format("status {}", error.code); break;
    case ErrorKind::cuda_error:
    case ErrorKind::nccl_error:
      explanation.name = name_failure(error);
      if (const auto* known = common::find_cuda_error(error.code);
          known != nullptr && kind == ErrorKind::cuda_error && error.message.empty()) {
        explanation.message = known->text;
      }
      break;
  }
  return explanation;
}

Trace trace_of_throw(const Error& error, Symbolizer& symbolizer) {
  const analysis::Stack& thrown = *error.thrown_at;
  const Trace native = analysis::resolve_native(thrown.native, symbolizer);
  const auto python = error.stack ? python_of(error.stack.get()) : python_of(&thrown);
  const bool is_elsewhere = error.has(format::kThrownOnOtherThread) ||
                            (error.stack && error.stack->python_of_main_thread);
  if (!is_elsewhere || python.empty()) return analysis::merge(native, python, thrown.python);
  // A Python thread's frames are in the traceback already, if it was passed on with them.
  const bool has_frames =
      !thrown.python.empty() && thrown.python.front().function == python.front().function;
  return has_frames ? analysis::merge(native, python, thrown.python)
                    : analysis::join_threads(python,
                                             analysis::merge(native, thrown.python, thrown.python));
}

Trace trace_of_signal(const Error& error, Symbolizer& symbolizer) {
  Trace native = analysis::resolve_native(symbolizer.unwind(*error.machine_state), symbolizer);
  const auto python = python_of(error.stack.get());
  if (error.has(format::kOnWorkerThread) &&
      (python.empty() || error.stack->python_of_main_thread)) {
    return analysis::join_threads(python, std::move(native));
  }
  return analysis::merge(native, python, python);
}

// The rank saw only an abort with an exception at hand, which a failed assert in a handler also is.
bool aborted_on_its_own(const Trace& at_signal) {
  const auto terminates = [](const Frame& frame) {
    return common::contains(frame.function, "terminate") || is_cxx_runtime(frame);
  };
  const auto abort = std::find_if(at_signal.rbegin(), at_signal.rend(),
                                  [](const Frame& frame) { return frame.function == "abort"; });
  // Further out, the runtime's frames may only be those that started the thread.
  const auto user = std::find_if(abort, at_signal.rend(), [](const Frame& frame) {
    return frame.origin == analysis::Origin::user && !common::contains(frame.function, "terminate");
  });
  const auto terminate = std::find_if(abort, at_signal.rend(), terminates);
  return user != at_signal.rend() &&
         (terminate == at_signal.rend() ||
          (terminate > user && !common::contains(terminate->function, "terminate")));
}

// A spawned rank may run no code of the job's, which then stands where the rank was spawned.
void classify_with_launch(Trace& trace, const Record& rank) {
  classify(trace, rank);
  const auto is_own = [](const Frame& frame) {
    return frame.origin == analysis::Origin::user && !common::contains(frame.file, "-packages/");
  };
  if (!rank.launched_at || trace.empty() || std::ranges::any_of(trace, is_own)) return;
  const Trace launch = analysis::merge({}, rank.launched_at->python, rank.launched_at->python);
  trace.insert(trace.begin(), launch.begin(), launch.end());
  classify(trace, rank);
}

void append_explanations(const Record& rank, const Error& error, Symbolizer& symbolizer,
                         std::string relation, std::vector<Explanation>& chain) {
  const auto add = [&](ErrorKind kind, Trace trace) {
    chain.push_back(headline_of(error, kind));
    if (rank.is_summary() && kind == ErrorKind::signal && error.sender == 0 && error.detail > 0 &&
        !error.has(format::kStackOverflow))
      chain.back().message.clear();  // It would name an address, which a summary lacks.
    chain.back().relation = std::exchange(relation, kWhileHandling);
    symbolizer.add_excerpts(trace);
    chain.back().trace = std::move(trace);
  };
  Trace trace = error.machine_state ? trace_of_signal(error, symbolizer)
                                    : trace_of(rank, error.stack.get(), symbolizer);
  if (error.machine_state) classify_with_launch(trace, rank);
  if (error.kind == ErrorKind::cpp_exception && aborted_on_its_own(trace)) {
    add(ErrorKind::signal, std::exchange(trace, {}));
  }
  if (error.thrown_at) {
    trace = trace_of_throw(error, symbolizer);
    classify_with_launch(trace, rank);
  }
  add(error.kind, std::move(trace));
}

std::string_view relation_to_cause(const Error& error) {
  if (error.has(format::kExplicitCause)) return kCausedBy;
  const auto link =
      error.kind == ErrorKind::python_exception ? format::Link{error.detail} : format::Link::shown;
  return link == format::Link::hidden   ? kInPlaceOf
         : link == format::Link::member ? kHolding
                                        : kWhileHandling;
}

// Most exceptions behind `from None` come from a look-up in the very function that replaces them.
bool shows_more_of_users_code(const Trace& trace) {
  const Frame* frame = innermost_user_frame(trace);
  return frame != nullptr && frame != &trace.front();
}

}  // namespace

std::vector<Explanation> explain(const Record& rank, const Error& error, Symbolizer& symbolizer) {
  std::vector<Explanation> chain;
  std::string relation;
  for (const Error* link = &error; link != nullptr; link = link->cause.get()) {
    if (link == &error || !is_control_flow(*link))
      append_explanations(rank, *link, symbolizer, relation, chain);
    if (link != &error && !is_control_flow(*link) && relation == kInPlaceOf &&
        !shows_more_of_users_code(chain.back().trace)) {
      chain.pop_back();
      break;
    }
    relation = relation_to_cause(*link);
  }
  return chain;
}

Trace trace_of(const Record& rank, const analysis::Snapshot& snapshot, Symbolizer& symbolizer) {
  const Trace native =
      snapshot.machine_state
          ? analysis::resolve_native(symbolizer.unwind(*snapshot.machine_state), symbolizer)
          : Trace();
  const auto python = python_of(snapshot.stack.get());
  Trace trace = analysis::merge(native, python, python);
  classify_with_launch(trace, rank);
  symbolizer.add_excerpts(trace);
  return trace;
}

Trace trace_of(const Record& rank, const analysis::Stack* stack, Symbolizer& symbolizer) {
  if (stack == nullptr) return {};
  Trace trace = analysis::merge(analysis::resolve_native(stack->native, symbolizer), stack->python,
                                stack->python);
  classify_with_launch(trace, rank);
  symbolizer.add_excerpts(trace);
  return trace;
}

}  // namespace ranktrace::report
