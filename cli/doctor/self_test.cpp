// A real job of two ranks in which rank 1 fails, and what ranktrace makes of it.
#include <fmt/format.h>

#include "analysis/load/load.h"
#include "analysis/rules/diagnose.h"
#include "cli/doctor/checks.h"
#include "cli/doctor/scratch.h"
#include "cli/preload.h"
#include "cli/programs.h"
#include "common/settings.h"
#include "common/timing.h"
#include "report/text/terminal.h"
#include "report/verdict/verdict.h"

namespace ranktrace::cli::doctor {
namespace {

namespace fs = std::filesystem;
namespace setting = common::setting;

constexpr const char* kTopic = "self-test";
constexpr const char* kByItself =
    "see whether a job of two ranks runs here without ranktrace; if so, please report this output";

struct Plan {
  std::string runtime;
  std::string program;  // Embedded.
  std::vector<std::string> words;
};

Plan plan_on_torch(const Python& python, const Scratch& scratch) {
  return {"torchrun on gloo",
          "torch_job.py",
          {python.program, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1",
           "--nproc-per-node=2", scratch.add_program("torch_job.py")}};
}

// It has no words if nothing can make an MPI program; `output` then has the compiler's.
Plan plan_on_mpi(const Mpi& mpi, const Python& python, const Scratch& scratch,
                 std::string& output) {
  std::vector<std::string> words{mpi.launcher};
  words.insert(words.end(), mpi.options_for_this_node.begin(), mpi.options_for_this_node.end());
  words.insert(words.end(), {"-n", "2"});
  if (!mpi.compiler.empty()) {
    const std::string binary = scratch.folder() / "mpi_job";
    const Run run =
        scratch.run({mpi.compiler, "-g", "-O0", scratch.add_program("mpi_job.c"), "-o", binary});
    if (run.succeeded()) {
      words.push_back(binary);
      return {"MPI", "mpi_job.c", words};
    }
    output = run.output;
  }
  if (!python.has_mpi4py) return {};
  words.insert(words.end(), {python.program, scratch.add_program("mpi4py_job.py")});
  return {"mpi4py", "mpi4py_job.py", words};
}

Variables variables_for(const Scratch& scratch) {
  Variables variables{
      {"LD_PRELOAD", preload_with(preloadable_library())},
      {setting::kDir.name, scratch.folder() / "records"},
      {setting::kLiveDir.name, scratch.folder() / "live"},
      {setting::kReportSeconds.name, "30"},
      {setting::kTorchAdapter.name, common::is_on(setting::kTorchAdapter) ? "1" : "0"},
      {"CUDA_VISIBLE_DEVICES", ""},
      {"GLOO_SOCKET_IFNAME", "lo"},
      {"OMP_NUM_THREADS", "1"},
      {"OMPI_MCA_btl_vader_backing_directory", scratch.folder()},
      {"UCX_TLS", "self,sm"}};
  for (const common::Setting& path : {setting::kCacheDir, setting::kWatcher}) {
    if (!common::text_of(path).empty()) variables[path.name] = fs::absolute(common::text_of(path));
  }
  return variables;
}

// "torch_job.py:9"
std::string place_of_cause(const std::string& program) {
  const std::string_view source = embedded_program(program);
  const std::string_view before = source.substr(0, source.find("<- cause"));
  return fmt::format("{}:{}", program, std::count(before.begin(), before.end(), '\n') + 1);
}

bool names_cause(const report::Verdict& verdict, const std::string& place) {
  return verdict.culprits == std::vector{1} && verdict.location &&
         fmt::format("{}:{}", common::base_name(verdict.location->file), verdict.location->line) ==
             place;
}

void count_frames(const report::Verdict& verdict, SelfTest& test) {
  if (!verdict.report || verdict.report->errors.empty()) return;
  const analysis::Record& rank = *verdict.report->rank;
  test.used_fallback = rank.has(record::format::kTorchFallback);
  test.expects_native_frames = !rank.has(record::format::kUnknownPython);
  for (const analysis::Frame& frame : verdict.report->errors.front().trace) {
    if (frame.language != analysis::Language::native) continue;
    ++test.native_frames;
    if (!frame.function.empty()) ++test.named_frames;
  }
}

SelfTest failure(std::string text, std::string remedy, std::string output = {}) {
  return {{Health::problem, kTopic, std::move(text), std::move(remedy), std::move(output)}};
}

SelfTest judge(const Plan& plan, const Run& run, const std::string& records) {
  const analysis::Job job =
      fs::exists(records) ? analysis::load_job({&records, 1}) : analysis::Job();
  if (job.ranks.empty())
    return failure(plan.runtime + ": no rank's record was saved", kByItself, run.output);
  analysis::Symbolizer symbolizer(true);
  const report::Verdict verdict =
      report::make_verdict(job, analysis::diagnose(job, {timing::kDoctorQuestion}), symbolizer);
  const std::string place = place_of_cause(plan.program);
  SelfTest test{{Health::ok, kTopic, fmt::format("{}: {}", plan.runtime, verdict.summary)}};
  if (!names_cause(verdict, place)) {
    test = failure(fmt::format("{}: rank 1 was to fail at {}, but the verdict is: {}", plan.runtime,
                               place, verdict.summary),
                   kByItself, run.output);
  } else if (!common::contains(run.output, fmt::format("{}verdict: rank 1 ", report::kJobPrefix))) {
    test =
        failure(plan.runtime + ": the records name rank 1, but the job's log has no such verdict",
                "start jobs with `ranktrace run`, which needs no watcher", run.output);
  }
  count_frames(verdict, test);
  return test;
}

}  // namespace

SelfTest run_self_test(const DoctorOptions& options, const Python& python, const Mpi& mpi) {
  if (options.self_test == "none") return {{Health::absent, kTopic, "not asked for"}};
  const bool is_on_torch = !python.torch_folder.empty() && options.self_test != "mpi";
  if (!is_on_torch && options.self_test == "torch")
    return failure("not run: there is no torch", "name the job's Python with --python");
  if (!is_on_torch && mpi.options_for_this_node.empty()) {
    return failure(fmt::format("not run: there is {}no MPI launcher that it knows how to start",
                               options.self_test.empty() ? "no torch, and " : ""),
                   "activate the job's environment or load its MPI module, and run this again");
  }

  if (isatty(STDERR_FILENO) != 0)
    report::warn("running a job of two ranks, one of which fails on purpose");
  const Scratch scratch;
  std::string output;
  const Plan plan =
      is_on_torch ? plan_on_torch(python, scratch) : plan_on_mpi(mpi, python, scratch, output);
  if (plan.words.empty()) {
    return failure("not run: there is no working mpicc, and no mpi4py",
                   "install MPI's development files and a C compiler, or mpi4py", output);
  }
  const Variables variables = variables_for(scratch);
  const Run run = scratch.run(plan.words, variables, options.seconds * common::kSecond);
  if (run.outcome == Outcome::timed_out) {
    return failure(fmt::format("{}: the job was ended after {} s", plan.runtime, options.seconds),
                   "on a slow or busy node, give it more with --timeout", run.output);
  }
  return judge(plan, run, variables.at(setting::kDir.name));
}

Check check_symbols(const SelfTest& test) {
  constexpr const char* kSymbols = "symbols";
  if (!common::is_on(setting::kSymbolize)) {
    return {Health::warning, kSymbols, "a job's log will show native frames as module and offset",
            "unset RANKTRACE_SYMBOLIZE, or use `ranktrace report` afterwards"};
  }
  if (test.native_frames == 0 && test.expects_native_frames && test.result.health == Health::ok) {
    return {Health::warning, kSymbols, "the self-test's failure had no native frames",
            "install libunwind.so.8 or libgcc_s.so.1"};
  }
  if (test.native_frames == 0)
    return {Health::absent, kSymbols, "not tried, as no self-test gave native frames"};
  return {test.named_frames > 0 ? Health::ok : Health::warning, kSymbols,
          fmt::format("{} of the self-test's {} native frames have names; your own code needs -g "
                      "for its lines",
                      test.named_frames, test.native_frames)};
}

}  // namespace ranktrace::cli::doctor
