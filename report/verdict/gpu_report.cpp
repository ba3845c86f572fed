#include "report/verdict/gpu_report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/knowledge/evidence.h"
#include "analysis/knowledge/gpu_evidence.h"
#include "analysis/symbols/merge.h"
#include "analysis/symbols/names.h"
#include "common/gpu_errors.h"
#include "common/text.h"
#include "common/timing.h"
#include "report/verdict/rank_report.h"
#include "report/words/gpus.h"
#include "report/words/words.h"

namespace ranktrace::report {
namespace {

using record::Purpose;
using record::State;

std::string kernel_of(const analysis::Launch& launch, Symbolizer& symbolizer) {
  if (launch.kind == record::LaunchKind::graph) return "a CUDA graph";
  if (!launch.kernel) return analysis::shorten(analysis::demangle(launch.kernel_name));
  const Trace trace = analysis::resolve_native(launch.kernel->native, symbolizer);
  return trace.empty() ? "" : trace.front().function;
}

// NCCL's kernels are better known as operations, whose events say which have finished.
bool is_followed_as_operation(const Record& rank, const analysis::Launch& launch) {
  if (rank.gpu.poll_time == 0 || !launch.kernel || launch.kernel->native.empty()) return false;
  const auto& module = launch.kernel->native.front().module;
  return module && common::base_name(module->path).starts_with("libnccl");
}

void count(std::vector<SuspectLaunch>& suspects, SuspectLaunch launch) {
  const auto place = [](const SuspectLaunch& each) { return name_location(each.location); };
  const auto same = std::find_if(suspects.begin(), suspects.end(), [&](const SuspectLaunch& each) {
    return each.kernel == launch.kernel && place(each) == place(launch);
  });
  ++(same == suspects.end() ? suspects.emplace_back(std::move(launch)) : *same).count;
}

void list_suspects(const Record& rank, const Error* call, CudaError& error,
                   Symbolizer& symbolizer) {
  const auto& launches = rank.gpu.launches;
  auto launch = launches.rbegin();
  // An operation says how many launches came before it.
  const auto add_launches_after = [&](const Operation* operation) {
    for (; launch != launches.rend() &&
           (operation == nullptr || static_cast<int32_t>(launch->number - operation->launches) > 0);
         ++launch) {
      const bool came_later = call != nullptr && launch->number > call->address;
      if (came_later || launch->is_finished || is_followed_as_operation(rank, *launch)) continue;
      count(error.launches,
            {kernel_of(*launch, symbolizer), user_frame_of(rank, launch->site.get(), symbolizer)});
    }
  };
  for (auto at = rank.operations.rbegin(); at != rank.operations.rend(); ++at) {
    const bool was_launched = at->state == State::posted ||
                              (at->state == State::failed && (at->tag.flags & format::kLocal) == 0);
    if (at->runtime == record::Runtime::nccl && was_launched &&
        (at->tag.flags & format::kNonBlocking) != 0) {
      add_launches_after(&*at);
      count(error.launches, {at->name, site_of(rank, *at, symbolizer)});
    }
  }
  add_launches_after(nullptr);
  error.has_earlier_launches =
      !launches.empty() && launches.front().number > 1 && !launches.front().is_finished;
}

void note_doubtful_buffer(RankReport& report, Symbolizer& symbolizer) {
  const Record& rank = *report.rank;
  for (const Operation& operation : rank.operations) {
    if (operation.state != State::posted && operation.state != State::failed) continue;
    for (const auto& [side, buffer] :
         {std::pair{"send", operation.tag.send}, {"receive", operation.tag.receive}}) {
      const bool is_short = buffer.storage == record::Storage::overrun;
      if (!is_short && buffer.storage != record::Storage::unregistered) continue;
      const auto site = site_of(rank, operation, symbolizer);
      report.notes.push_back(fmt::format(
          "{}{}: its {} buffer {}", name_operation(rank, operation), name_location(site, " at "),
          side,
          is_short ? "runs past the end of its allocation" : "is freed or plain host memory"));
      return;
    }
  }
}

void add_cuda_error(RankReport& report, const Error* call, int code, Symbolizer& symbolizer) {
  const Record& rank = *report.rank;
  CudaError& error = report.cuda.emplace();
  error.code = code;
  error.name = name_cuda_error(code);
  error.is_sticky = common::is_sticky(code);
  if (call != nullptr && call->purpose != Purpose::monitor) error.call = call->type;
  const bool blocks = rank.has(format::kBlockingLaunches);
  error.is_exact =
      call != nullptr && (!error.is_sticky || (blocks && call->purpose == Purpose::launch));
  if (!error.is_sticky || error.is_exact) return;
  list_suspects(rank, call, error, symbolizer);
  note_doubtful_buffer(report, symbolizer);
  std::string advice = blocks ? "" : "for the exact launch, rerun with RANKTRACE_CUDA_SYNC=1";
  if (!rank.has(format::kCupti)) {
    advice +=
        fmt::format("{}launches by cuBLAS, Triton or a static CUDA runtime need RANKTRACE_CUPTI=1",
                    blocks ? "" : "; ");
  }
  if (!advice.empty()) report.notes.push_back(advice);
}

// The driver logs "Returning 1 (...) from ..." for each call that fails, after its reasons if it
// has any. Most are of calls that NCCL and torch only try out.
void note_driver_log(RankReport& report, int64_t time) {
  const auto& log = report.rank->gpu.driver_log;
  const std::string outcome = fmt::format("Returning {} ", report.cuda->code);
  for (size_t line = 1; line < log.size(); ++line) {
    const std::string_view reason = log[line - 1].text;
    if (!log[line].text.starts_with(outcome) ||
        std::abs(log[line].time - time) > timing::kSameMoment || reason.starts_with("Returning ") ||
        reason.starts_with("Sticky error detected"))
      continue;
    return report.notes.push_back(
        fmt::format("the driver logged: {}", reason.substr(0, reason.find_last_not_of(" \n") + 1)));
  }
}

// An event belongs to the GPU, so another process on it may have caused one that is not close.
void note_xids(RankReport& report, int64_t time) {
  std::vector<uint32_t> told;
  for (const format::Xid& xid : report.rank->gpu.xids) {
    if (time - xid.time > timing::kRecentXid ||
        (!report.cuda && is_of_other_process(*report.rank, xid)) ||
        std::count(told.begin(), told.end(), xid.number) != 0)
      continue;
    told.push_back(xid.number);
    const common::XidMeaning meaning = common::meaning_of_xid(xid.number);
    const std::string event = fmt::format("GPU {} reported Xid {}", xid.device_index, xid.number);
    report.notes.push_back(meaning.cause == common::XidCause::unknown
                               ? event + "; NVIDIA's list of Xid errors says what it means"
                               : fmt::format("{} ({}), which points to the {}", event, meaning.text,
                                             name_of(meaning.cause)));
  }
}

// The job went on, or seemed to, but a null pointer or a missing result may have caught up with it.
void note_ignored_failure(RankReport& report, Symbolizer& symbolizer) {
  const Error* call = report.rank->gpu.last_failure.get();
  if (call == nullptr || call->has(format::kSurvived) || call->purpose == Purpose::probe ||
      call->purpose == Purpose::echo) {
    return;
  }
  const auto site = user_frame_of(*report.rank, call->stack.get(), symbolizer);
  report.notes.push_back(
      fmt::format("earlier, it had {}{}", name_failure(*call), name_location(site, " at ")));
}

std::string describe_launches(const Halt& halt, const Record& rank) {
  constexpr size_t kMaxShown = 4;
  const char* unseen =
      rank.has(format::kCupti) ? "" : "; those of cuBLAS and Triton need RANKTRACE_CUPTI=1";
  if (halt.launches.empty())
    return fmt::format(
        "a kernel that was launched after that has not ended; no launch was recorded{}", unseen);
  std::vector<std::string> names;
  for (const SuspectLaunch& launch :
       std::span(halt.launches).first(std::min(halt.launches.size(), kMaxShown)))
    names.push_back(name_launch(launch));
  if (halt.launches.size() > kMaxShown)
    names.push_back(fmt::format("{} more", halt.launches.size() - kMaxShown));
  return fmt::format("one of these later kernels has not ended: {}", fmt::join(names, ", "));
}

}  // namespace

void add_halt(RankReport& report, const Operation* stopped_at, Symbolizer& symbolizer) {
  const Record& rank = *report.rank;
  const analysis::Device* device = device_of(rank);
  if (device == nullptr) return;
  Halt& halt = report.halt.emplace();
  const Operation* last = analysis::find_latest(rank, [&](const Operation& each) {
    return each.parent == 0 && each.is_on_gpu() && each.state == State::completed &&
           (stopped_at == nullptr || each.number < stopped_at->number);
  });
  if (last != nullptr) {
    halt.last_completed = name_operation(rank, *last);
    halt.last_location =
        user_frame_of(rank, (last->captured_at ? last->captured_at : last->site).get(), symbolizer);
  }
  report.notes.push_back(fmt::format(
      "the GPU that stopped is {}; {}", name_gpu(rank, *device),
      last == nullptr ? "its record shows no operation that it completed"
                      : "the last operation that it completed was " + halt.last_completed +
                            name_location(halt.last_location, " at ")));
  const bool is_marked = stopped_at != nullptr && stopped_at->has(format::kMarked);
  if (stopped_at == nullptr || stopped_at->start_on_gpu != record::Start::seen) {
    for (const analysis::Launch& launch :
         stopped_at == nullptr ? rank.gpu.launches : rank.gpu.launches_before_halt) {
      const auto number = static_cast<uint32_t>(launch.number);
      if (launch.is_finished || is_followed_as_operation(rank, launch) ||
          (last != nullptr && static_cast<int32_t>(number - last->launches) <= 0))
        continue;
      count(halt.launches,
            {kernel_of(launch, symbolizer), user_frame_of(rank, launch.site.get(), symbolizer)});
    }
    if (is_marked)
      count(halt.launches, {"a kernel of the CUDA graph", site_of(rank, *stopped_at, symbolizer)});
    report.notes.push_back(describe_launches(halt, rank));
  }
  // The event may be as old as the hang, and no older than the last sign of life.
  note_xids(report, last != nullptr ? last->end_time : 0);
}

void note_health(RankReport& report, const Record& peer) {
  for (const Record* rank : {report.rank, &peer}) {
    const analysis::Device* device = device_of(*rank);
    if (device == nullptr) continue;
    const std::string health = describe_health(device->health);
    if (health.empty() && rank == &peer) continue;
    report.notes.push_back(fmt::format("{} has {}: {}", name_rank(rank->rank()),
                                       name_gpu(*rank, *device),
                                       health.empty() ? "NVML gave no readings" : health));
  }
}

void add_gpu_evidence(RankReport& report, const Error* call, const Error* error,
                      Symbolizer& symbolizer) {
  const auto told = error == nullptr ? std::nullopt : cuda_error_in(*error);
  if (call != nullptr && call->kind == record::ErrorKind::cuda_error) {
    add_cuda_error(report, call, call->code, symbolizer);
  } else if (const auto code = call == nullptr ? told : cuda_error_in(*call)) {
    add_cuda_error(report, nullptr, *code, symbolizer);
  }
  const Error* first = call != nullptr ? call : error;
  const int64_t time = first != nullptr ? first->time : last_seen_time(*report.rank);
  if (call == nullptr) note_ignored_failure(report, symbolizer);
  if (report.cuda) note_driver_log(report, time);
  note_xids(report, time);
}

const analysis::Device* device_of(const Record& rank) {
  const auto& devices = rank.gpu.devices;
  const Error* call = rank.gpu.fault ? rank.gpu.fault.get() : rank.gpu.last_failure.get();
  for (const analysis::Device& device : devices) {
    if (call != nullptr && device.index == call->detail) return &device;
  }
  return devices.empty() ? nullptr : &devices.front();
}

}  // namespace ranktrace::report
