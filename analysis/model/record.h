// A record after reading: checked, with its references resolved.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/model/gap.h"
#include "analysis/model/interpreter.h"
#include "analysis/model/operation.h"
#include "analysis/model/values.h"
#include "record/agreement.h"

namespace ranktrace::analysis {

struct Module {
  std::string path;
  std::string build_id;
  uint64_t bias = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  format::FileStamp stamp{};
};

struct Source {
  std::string path;
  format::FileStamp stamp{};
  bool changed_since_start = false;
};

struct NativeFrame {
  std::shared_ptr<const Module> module;
  uint64_t address = 0;
  bool is_return_address = true;
};

struct PythonFrame {
  Source source;
  std::string function;
  std::string context_manager;
  int line = 0;
  int end_line = 0;
  int column = -1;
  int end_column = -1;
  int inline_depth = 0;
  uint16_t flags = 0;
};

// Both lists are innermost first.
struct Stack {
  std::vector<NativeFrame> native;
  std::vector<PythonFrame> python;
  bool python_of_main_thread = false;
  bool cut = false;
};

// That of a saved record has frames, if anybody could unwind it, and neither registers nor a stack.
struct MachineState {
  std::vector<uint64_t> registers;
  uint64_t program_counter = 0;
  uint64_t stack_address = 0;
  std::string stack;
  std::vector<std::shared_ptr<const Module>> modules;
  uint64_t stack_pointer = 0;  // The copy may begin below it.
  std::vector<NativeFrame> frames;

  [[nodiscard]] bool is_raw() const { return !registers.empty(); }
  [[nodiscard]] NativeFrame frame_at(uint64_t address, bool is_return_address) const;
  [[nodiscard]] NativeFrame faulting_frame() const { return frame_at(program_counter, false); }
};

struct Error {
  ErrorKind kind = ErrorKind::python_exception;
  uint8_t flags = 0;
  int code = 0;
  int detail = 0;
  int sender = 0;
  uint64_t address = 0;
  int64_t time = 0;
  uint64_t position = 0;
  std::string type;
  std::string message;
  std::string thrown_type;
  std::shared_ptr<const Stack> stack;
  std::shared_ptr<const Stack> thrown_at;
  std::shared_ptr<const MachineState> machine_state;
  std::shared_ptr<const Error> cause;
  Purpose purpose = Purpose::work;
  uint8_t call_flags = 0;
  std::string gist;  // Stands for the message in a summary; see knowledge/gist.h.

  // What the rules go by. It is never shown.
  [[nodiscard]] const std::string& wording() const { return message.empty() ? gist : message; }
  [[nodiscard]] bool has(format::ErrorFlag flag) const { return (flags & flag) != 0; }
  [[nodiscard]] bool has(format::CallFlag flag) const { return (call_flags & flag) != 0; }
};

// Global ranks in a group's order.
struct Members {
  std::vector<format::RankRun> runs;

  [[nodiscard]] bool contains(int rank) const;
  [[nodiscard]] int at(int index) const;  // -1 when out of range.
};

struct Group {
  uint64_t id = 0;
  uint64_t collectives = 0;
  uint64_t setups = 0;
  uint64_t digest = 0;
  std::string name;
  Members members;  // Empty if unknown.
  Members remote_members;
  int size = 0;
  Runtime runtime = Runtime::mpi;
  uint8_t flags = 0;
  int own_rank = 0;
  uint64_t completed = 0;  // So many of its collectives have ended, even if they are not listed.
  int64_t short_time_limit = 0;  // Of its operations, to within a second; 0 if it has none.
  uint32_t argument_digest = 0;
  uint32_t omission_digest = 0;
  std::shared_ptr<const std::string> maker;  // See `format::Group`, as for the rest.
  std::shared_ptr<const Stack> site;
  Object object = Object::communicator;
  uint8_t traits = 0;
  uint32_t window_unit = 0;
  int64_t window_size = 0;
  uint32_t locks = 0;
  int first_lock_peer = format::kNoPeer;

  [[nodiscard]] bool has(format::GroupFlag flag) const { return (flags & flag) != 0; }
  [[nodiscard]] bool has(format::GroupTrait trait) const { return (traits & trait) != 0; }
  // Its peers are not its members, or not all of them.
  [[nodiscard]] bool is_inter() const {
    return !remote_members.runs.empty() || has(format::kReachesOtherJob);
  }
  [[nodiscard]] std::vector<int> all_members() const;  // Of both sides, in their order.
  [[nodiscard]] bool includes(int rank) const {
    return members.contains(rank) || remote_members.contains(rank);
  }
};

// The call may have left the history, and has only its name, its site, its number and its start.
struct Remark {
  RemarkKind kind = RemarkKind::open_request;
  uint64_t count = 0;
  Operation call;
};

struct ThrowSite {
  std::string type;
  std::shared_ptr<const Stack> stack;
  uint64_t count = 0;
  uint64_t reached_python = 0;
  uint64_t first_position = 0;
  uint64_t last_position = 0;
};

struct Device {
  int index = 0;
  std::string uuid;  // As nvidia-smi prints it.
  std::string bus_id;
  std::string name;
  format::DeviceHealth health{};
};

// See `format::Checkpoint`.
struct Checkpoint {
  uint64_t group = 0;
  uint64_t sequence = 0;
  int64_t time = 0;
  uint32_t in_group = 0;
  uint32_t elsewhere = 0;
  uint32_t computing = 0;
  std::shared_ptr<const std::string> name;
  std::shared_ptr<const Stack> site;
};

struct Launch {
  uint64_t number = 0;
  LaunchKind kind = LaunchKind::kernel;
  bool is_finished = false;
  std::shared_ptr<const Stack> site;
  std::shared_ptr<const Stack> kernel;
  std::string kernel_name;
};

struct DriverMessage {
  int64_t time = 0;
  std::string text;
};

// Every list is oldest first.
struct Gpu {
  uint64_t launch_count = 0;
  int64_t poll_time = 0;  // The monitor thread's last complete look at its events.
  uint32_t calls_under_way = 0;
  std::vector<Device> devices;
  std::vector<Launch> launches;
  std::vector<Launch> launches_before_halt;  // Before the oldest operation that has not started.
  std::vector<Checkpoint> checkpoints;
  bool has_only_samples = false;  // Its checkpoints then lack `computing`.
  std::vector<DriverMessage> driver_log;
  std::vector<format::Xid> xids;
  std::shared_ptr<const Error> first_failure;
  std::shared_ptr<const Error> last_failure;
  std::shared_ptr<const Error> fault;

  // See `format::GpuProgress`.
  uint64_t oldest_unfinished = 0;
  int64_t give_up_time = 0;
  int64_t birth_time = 0;
  int64_t nccl_poll_time = 0;
  std::string nccl_warning;
  std::shared_ptr<const Error> transport_failure;
};

// See `format::Pace`.
struct Pace {
  std::vector<format::Moment> moments;  // The oldest first.
  std::shared_ptr<const Stack> collection_site;
  std::shared_ptr<const Stack> loader_site;
  double starved_share = 0;  // Of its time, in which it waited for a core.
};

struct Snapshot {
  int64_t time = 0;  // 0 if there is none.
  uint64_t position = 0;
  int thread = 0;
  uint32_t flags = 0;
  std::shared_ptr<const Stack> stack;
  std::shared_ptr<const MachineState> machine_state;

  [[nodiscard]] bool has(format::SnapshotFlag flag) const { return (flags & flag) != 0; }
};

struct Record {
  std::string path;
  bool is_bundled = false;
  uint32_t features = 0;
  uint32_t command = 0;   // See `format::Header`.
  uint64_t seal = 0;      // 0 while the record is live.
  int64_t copy_time = 0;  // When these values were read from the live record.
  format::Identity identity{};
  format::StopRequest stop{};
  format::End end{};
  format::Observed observed{};
  format::Dropped dropped{};
  format::Meeting meeting{};
  format::StepLabels steps{};
  uint64_t operation_count = 0;
  uint64_t stored_operations = 0;  // How many of the latest its file holds.
  uint64_t failed_operations = 0;
  uint64_t open_requests = 0;  // See `format::Tally`, as for the next five.
  int64_t poll_time = 0;
  uint64_t open_groups = 0;
  int64_t spin_start_time = 0;
  int64_t spin_time = 0;
  int spinning_thread = 0;
  bool has_forgotten_groups = false;
  record::Balance group_balance{};  // Of those and the present ones.
  uint32_t finalize_count = 0;
  uint32_t reports_wanted = 0;
  uint32_t reports_printed = 0;
  uint32_t samples_wanted = 0;
  bool had_unanswered_stop = false;  // A request to stop may have been sent, and not yet taken.
  int64_t stopped_time = 0;          // Since when the process has been seen stopped, as by SIGSTOP.
  int64_t stall_time = 0;            // The job's RANKTRACE_STALL_SECONDS, if it was set.
  uint32_t unknown_parts = 0;  // Sections and values from a later release, which were skipped.
  std::string host;
  std::string save_folder;
  std::string error_file;
  std::string torch_folder;
  std::string start_folder;
  std::string store_address;
  std::shared_ptr<const Stack> launched_at;  // In the process that spawned it; may be null.
  std::vector<Operation> operations;         // Those still in the ring, oldest first.
  bool is_shortened = false;                 // Older ones are in the file, and were not read.
  uint64_t last_unlisted = 0;     // The latest that was left out because it had completed.
  bool may_hide_work = false;     // Operations that have left the ring may be unfinished.
  bool has_given_up = false;      // On a wait, though no error says so.
  std::optional<Gap::Why> doubt;  // Why this does not show where the rank is now.
  std::vector<Group> groups;
  std::vector<ThrowSite> throws;
  std::vector<Remark> remarks;
  std::vector<std::shared_ptr<const Error>> errors;
  std::shared_ptr<const Error> exit_request;
  std::shared_ptr<const Error> asked_about;
  format::Ref asked_about_entry = 0;  // Tells one question from the next.
  Gpu gpu;
  Interpreter interpreter;
  Values values;
  Pace pace;
  std::array<Snapshot, format::kSnapshotSlots> snapshots;
  std::vector<std::shared_ptr<const Stack>> samples;

  [[nodiscard]] int rank() const { return identity.rank; }
  [[nodiscard]] bool has(format::Feature feature) const { return (features & feature) != 0; }
  [[nodiscard]] bool is_imported() const { return has(format::kImported); }
  [[nodiscard]] bool is_summary() const { return has(format::kSummary); }
  [[nodiscard]] bool has_whole_history() const { return operations.size() == operation_count; }
  [[nodiscard]] const Group* find_group(uint64_t id) const;
  [[nodiscard]] const Operation* find_operation(uint64_t number) const;

  // The job's own name for the step in which the rank made this operation, or would have.
  [[nodiscard]] std::optional<int64_t> step_of(uint64_t number) const;
};

// The global rank of the other end or the root; -1 if there is none, or it is unknown.
int global_peer(const Record& rank, const Operation& operation);
int global_peer(const Group& group, int peer);

}  // namespace ranktrace::analysis
