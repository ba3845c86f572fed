// Every RANKTRACE_* variable, declared once. Validation, --help and docs/reference/settings.md
// follow it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "common/text.h"

namespace ranktrace::common {

enum class SettingType { flag, seconds, days, text, hang_action, value_checks };

enum class ValueChecks { off, sample, all };

// The status with which RANKTRACE_ON_HANG=abort ends each rank.
inline constexpr int kExitOnHang = 86;

struct Setting {
  const char* name;
  SettingType type;
  std::string_view default_value;
  std::string_view meaning;
};

namespace setting {

inline constexpr Setting kEnabled{"RANKTRACE_ENABLED", SettingType::flag, "1",
                                  "Off, the library only passes calls on."};
inline constexpr Setting kDir{
    "RANKTRACE_DIR", SettingType::text, "",
    "Where records are kept, those of healthy jobs too. Unset, only a failed job is kept, in "
    "./ranktrace-records."};
inline constexpr Setting kKeepDays{
    "RANKTRACE_KEEP_DAYS", SettingType::days, "0",
    "Above 0, a job removes the records of jobs that are so many days older, saved or left on its "
    "node."};
inline constexpr Setting kLiveDir{
    "RANKTRACE_LIVE_DIR", SettingType::text, "",
    "A node-local folder for the records of running jobs. Unset: /dev/shm if it holds 1 GiB, "
    "else /tmp."};
inline constexpr Setting kCacheDir{
    "RANKTRACE_CACHE_DIR", SettingType::text, "",
    "Where compiled torch adapters are kept. Unset: ranktrace in XDG_CACHE_HOME or ~/.cache."};
inline constexpr Setting kJob{
    "RANKTRACE_JOB", SettingType::text, "",
    "A name that joins the records of several nodes, for launchers that give none."};
inline constexpr Setting kExchange{
    "RANKTRACE_EXCHANGE", SettingType::flag, "1",
    "Lets the nodes of a job reach each other through its TCPStore or its working folder. Off, "
    "they meet only in a shared RANKTRACE_DIR."};
inline constexpr Setting kSymbolize{
    "RANKTRACE_SYMBOLIZE", SettingType::flag, "1",
    "Off, a failing rank prints raw frames at once, and no name is looked up while the job runs."};
inline constexpr Setting kReportSeconds{
    "RANKTRACE_REPORT_SECONDS", SettingType::seconds, "5",
    "How long a failing rank waits for its symbolized report before it prints raw frames."};
inline constexpr Setting kStallSeconds{"RANKTRACE_STALL_SECONDS", SettingType::seconds, "120",
                                       "A longer wait gets a notice, and if the job is then "
                                       "stopped, the awaited rank is called stuck."};
inline constexpr Setting kOnHang{
    "RANKTRACE_ON_HANG", SettingType::hang_action, "report",
    "With abort, a hang that is proved ends the job's ranks with status 86."};
inline constexpr Setting kSnapshots{
    "RANKTRACE_SNAPSHOTS", SettingType::flag, "1",
    "Copies the stacks of ranks during a wait. Off, a stuck rank is named without its line."};
inline constexpr Setting kFull{"RANKTRACE_FULL", SettingType::flag, "0",
                               "On, a failing rank prints every frame, as report --full does."};
inline constexpr Setting kUserCode{
    "RANKTRACE_OWN_CODE", SettingType::text, "",
    "Folders or package names, with colons between them, whose code counts as your own."};
inline constexpr Setting kLibraryCode{
    "RANKTRACE_FRAMEWORK_CODE", SettingType::text, "",
    "The same for code that is not your own, and so is never a verdict's location."};
inline constexpr Setting kPythonRaises{
    "RANKTRACE_PYTHON_RAISES", SettingType::flag, "1",
    "Keeps the latest Python exceptions that the job caught, with the start of their messages."};
inline constexpr Setting kValues{
    "RANKTRACE_VALUES", SettingType::value_checks, "sample",
    "With sample, a part of each reduction's input is checked for NaN. With all, whole buffers "
    "are, and results and replicas are compared. With off, no buffer is read."};
inline constexpr Setting kWatcher{
    "RANKTRACE_WATCHER", SettingType::text, "",
    "The ranktrace command that watches the job. Unset: ../bin/ranktrace from the library."};
inline constexpr Setting kErrorFile{"RANKTRACE_ERROR_FILE", SettingType::flag, "1",
                                    "Gives the culprit's report to torchrun as its Root Cause."};
inline constexpr Setting kTorchAdapter{
    "RANKTRACE_TORCH_ADAPTER", SettingType::flag, "1",
    "Off, torch is traced by the slower Python fallback, without the storage guard."};
inline constexpr Setting kStorageGuard{
    "RANKTRACE_STORAGE_GUARD", SettingType::flag, "1",
    "Makes torch's Future skip tensors without storage instead of throwing."};
inline constexpr Setting kLazyTorchStacks{
    "RANKTRACE_LAZY_TORCH_STACKS", SettingType::flag, "1",
    "Keeps TORCH_SHOW_CPP_STACKTRACES from running torch's symbolizer at every throw."};
inline constexpr Setting kCuda{
    "RANKTRACE_CUDA", SettingType::flag, "1",
    "Records the CUDA runtime's failures and launches, and asks the driver about NCCL's buffers."};
inline constexpr Setting kCudaEvents{
    "RANKTRACE_CUDA_EVENTS", SettingType::flag, "1",
    "Follows each NCCL operation to its end on the GPU with a CUDA event."};
inline constexpr Setting kCudaSync{
    "RANKTRACE_CUDA_SYNC", SettingType::flag, "0",
    "On, each launch waits for its kernel: slow, but a fault names its exact launch."};
inline constexpr Setting kCudaGraphMarks{
    "RANKTRACE_CUDA_GRAPH_MARKS", SettingType::flag, "0",
    "On, a captured graph gets two small writes for each NCCL call, which show the GPU that hangs "
    "or is slow inside a replay."};
inline constexpr Setting kCupti{
    "RANKTRACE_CUPTI", SettingType::flag, "0",
    "On, CUPTI also shows static CUDA runtimes and driver launches, such as Triton's."};
inline constexpr Setting kMetricsDir{
    "RANKTRACE_METRICS_DIR", SettingType::text, "",
    "A folder of Prometheus's textfile collector, where each node keeps the job's metrics."};
inline constexpr Setting kOtlpFile{
    "RANKTRACE_OTLP_FILE", SettingType::text, "",
    "A file to which each verdict is appended, as a line of OpenTelemetry's JSON."};
inline constexpr Setting kTerminationLog{
    "RANKTRACE_TERMINATION_LOG", SettingType::text, "",
    "A file that gets the last verdict, such as Kubernetes' /dev/termination-log."};

inline constexpr std::array kAll{kEnabled,
                                 kDir,
                                 kLiveDir,
                                 kCacheDir,
                                 kJob,
                                 kExchange,
                                 kSymbolize,
                                 kReportSeconds,
                                 kStallSeconds,
                                 kOnHang,
                                 kSnapshots,
                                 kFull,
                                 kWatcher,
                                 kErrorFile,
                                 kTorchAdapter,
                                 kStorageGuard,
                                 kLazyTorchStacks,
                                 kCuda,
                                 kCudaEvents,
                                 kCudaSync,
                                 kCudaGraphMarks,
                                 kCupti,
                                 kKeepDays,
                                 kMetricsDir,
                                 kOtlpFile,
                                 kTerminationLog,
                                 kUserCode,
                                 kLibraryCode,
                                 kPythonRaises,
                                 kValues};

}  // namespace setting

std::optional<bool> parse_flag(std::string_view text);

// Decimal seconds, at most a year, as nanoseconds.
std::optional<int64_t> parse_seconds(std::string_view text);

// The value in the environment, or the default if that is unset or bad.
bool is_on(const Setting& setting);
int64_t duration_of(const Setting& setting);
uint64_t days_of(const Setting& setting);
bool aborts_on_hang();
ValueChecks value_checks();
inline std::string_view text_of(const Setting& setting) { return environment(setting.name); }

inline constexpr std::string_view kUsualRecordsFolder = "ranktrace-records";

// RANKTRACE_DIR, or where a failed job is kept without it.
inline std::string_view records_folder() {
  const std::string_view chosen = text_of(setting::kDir);
  return chosen.empty() ? kUsualRecordsFolder : chosen;
}

// One line for each bad value in the environment; empty if there is none.
Text<8192> setting_warnings();

}  // namespace ranktrace::common
