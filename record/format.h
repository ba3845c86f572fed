// The bytes of a record, as docs/internals/format.md describes them: a directory, and its sections.
// The item of a section may grow at its end. Nothing else here may move or change its size.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "common/hash.h"
#include "record/interpreter_format.h"
#include "record/pace_format.h"
#include "record/value_format.h"
#include "record/vocabulary.h"

namespace ranktrace::record::format {

inline constexpr std::array<char, 8> kMagic{'R', 'A', 'N', 'K', 'T', 'R', 'C', '\n'};
inline constexpr uint32_t kVersion = 2;
inline constexpr uint32_t kMaxFileSize = 256U << 20;
inline constexpr int32_t kMaxRanks = 1 << 24;

inline constexpr int32_t kNoPeer = -1;
inline constexpr int32_t kAnyPeer = -2;

enum class SectionKind : uint32_t {
  header = 1,
  control,
  operations,
  groups,
  throws,
  arena,
  block_checksums,
};
inline constexpr SectionKind kLastSectionKind = SectionKind::block_checksums;

// A saved ring has a checksum for each so many slots, so that a part of it can be checked.
inline constexpr uint32_t kSlotsInBlock = 32;

struct Section {
  SectionKind kind;
  uint32_t item_size;
  uint32_t offset;
  uint32_t size;
  uint64_t checksum;  // 0 while live.
};

// The start of a file, which holds only as many sections as it counts, in the order of their bytes.
struct Directory {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t section_count;
  uint64_t seal;  // 0 while live. In a saved copy, the checksum of the directory with this field 0.
  std::array<Section, 64> sections;
};

struct Identity {
  uint64_t attempt;  // One start of the job on one node.
  uint64_t job;      // Equal on all nodes; 0 if the launcher gave nothing to go by.
  uint64_t node;
  uint64_t start_ticks;
  int64_t start_wall_time;  // Of the process.
  int32_t rank;
  int32_t world_size;
  int32_t local_size;  // 0 if unknown.
  int32_t pid;
  int32_t launcher_pid;
  Role role;
  Launcher launcher;
  uint16_t machine;  // ELF e_machine.
  uint64_t launcher_start_ticks;
  std::array<char, 72> host;
};

// The last request to stop (SIGTERM, SIGINT or SIGHUP), whether or not the rank obeyed it.
struct StopRequest {
  int64_t time;
  int32_t signal;
  int32_t sender;  // 0 for the kernel, as at Ctrl-C.
};

// A rank that has got further than this since a request to stop has gone on with its work.
inline constexpr uint64_t kOperationsAfterStop = 3;

struct End {
  int64_t shutdown_time;  // Python began to shut down, which closes connections well before exit.
  int64_t time;
  int32_t code;  // The exit status or the signal.
  Ending how;
  std::array<uint8_t, 3> reserved;
};

// Written by other processes. Times are 0 until the event is seen.
struct Observed {
  int64_t death_time;
  int64_t launcher_kill_time;  // The launcher sent SIGKILL to the rank while it still lived.
  int64_t launcher_death_time;
};

struct Dropped {
  uint32_t entries;
  uint32_t groups;
  uint32_t throws;
  uint32_t errors;
};

enum Fact : uint8_t {
  kSaveFolder,
  kErrorFile,
  kTorchFolder,
  kStartFolder,
  kUserCode,
  kLibraryCode,
  kLaunchStack,   // No text but a stack: where another process started this rank.
  kStoreAddress,  // "HOST:PORT" of the TCPStore that the job runs.
  kFactCount = 16
};

enum Feature : uint32_t {
  kKeepWhenHealthy = 1U << 0,
  kTorchFallback = 1U << 1,
  kUnknownPython = 1U << 2,
  kBlockingLaunches = 1U << 3,
  kCupti = 1U << 4,
  kMonitor = 1U << 5,
  kMpiThreadMultiple = 1U << 6,
  kImported = 1U << 7,    // Made in memory from a Flight Recorder dump; never in a file.
  kOwnTask = 1U << 8,     // Of a presumed process: the launcher has started this very one.
  kSeeksPeers = 1U << 9,  // Of such a process: it shows signs of a distributed job.
  kPooled = 1U << 10,     // Its launcher, which is Ray, ends it when its work is done.
  kSummary = 1U << 11,    // What a watcher has made of a record, to send it to another node.
};

struct Device {
  uint32_t is_filled;  // Written last.
  int32_t index;       // Among the devices that the process can see.
  std::array<uint8_t, 16> uuid;
  std::array<char, 16> bus_id;
  std::array<char, 48> name;
};

struct DriverMessage {
  int64_t time;  // Written last.
  std::array<char, 248> text;
};

// Written by the watcher.
struct Xid {
  int64_t time;
  uint32_t number;
  int32_t device_index;
};

struct Gpu {
  uint64_t launch_count;
  int64_t poll_time;  // The monitor thread's last complete look at its events.
  Ref launches;
  Ref first_failure;  // Errors: failed CUDA or NCCL calls, whether or not the job survived them.
  Ref last_failure;
  Ref fault;  // An Error: the sticky one.
  std::array<Device, 8> devices;
  std::array<DriverMessage, 4> driver_log;
  std::array<Xid, 8> xids;
};

inline constexpr uint64_t kUnknownReading = UINT64_MAX;

// What NVML last said of a GPU that was at work. Written by the watcher.
struct DeviceHealth {
  int64_t time;           // 0 if it has said nothing.
  uint64_t clock_limits;  // NVML's bits for the reasons why the clock is held down.
  uint64_t clock;         // In MHz, as is the next.
  uint64_t top_clock;
  uint64_t temperature;  // In degrees Celsius.
  uint64_t corrected_errors;
  uint64_t uncorrected_errors;
};

// How the work on the rank's GPUs gets on. All of it outlasts the ring of operations.
struct GpuProgress {
  uint64_t oldest_unfinished;  // An operation's number, or 0. An abort leaves it as it was.
  int64_t give_up_time;        // When the rank aborted work for which it had waited in vain.
  int64_t birth_time;          // When it last made a communicator.
  int64_t nccl_poll_time;      // When NCCL last told the job that a communicator has no error.
  Ref transport_failure;       // An Error: the first since the rank last recovered.
  Ref checkpoints;
  std::array<char, 248> nccl_warning;  // NCCL's last, as of that poll.
  std::array<DeviceHealth, 8> health;  // As in `Gpu::devices`.
};

enum SnapshotFlag : uint32_t {
  kHasNativeCopy = 1U << 0,          // `machine_state` belongs to this snapshot.
  kHasOtherPythonThreads = 1U << 1,  // That could act by themselves.
  kInCudaCall = 1U << 2,
  kMayCatch = 1U << 3,           // Python's frames are inside a `try` or `with` of the job's.
  kOtherThreadsSleep = 1U << 4,  // Until this one wakes them. MPI's own are left out.
};

struct Snapshot {
  int64_t time;  // 0 if there is none.
  uint64_t position;
  Ref stack;  // Python's frames.
  Ref machine_state;
  int32_t thread;
  uint32_t flags;
};

enum SnapshotSlot : uint8_t { kOfMainThread, kOfOperatingThread, kOfWorker, kSnapshotSlots };

inline constexpr uint32_t kSampleSlots = 64;

// What the rank is doing outside its operations.
struct Watch {
  uint32_t cuda_calls;           // Under way now.
  uint32_t had_unanswered_stop;  // It was seen with a request to stop that it had yet to take.
  int64_t stopped_time;          // Since when the process has been seen stopped, as by SIGSTOP.
  int64_t stall_time;            // The job's RANKTRACE_STALL_SECONDS, if it was set; else 0.
  std::array<Snapshot, kSnapshotSlots> snapshots;
  std::array<Ref, kSampleSlots> samples;  // A ring of the main thread's Python stacks.
};

// What the watcher and the rank ask of each other.
struct Control {
  uint32_t bell;  // A futex, on which the rank's monitor thread sleeps.
  uint32_t snapshots_wanted;
  uint32_t snapshots_taken;
  uint32_t samples_wanted;
  uint32_t samples_taken;
  uint32_t may_signal;
  Ref asked_about;       // An Error that the job has caught, while it waits for its report.
  uint32_t ends_job;     // The rank is to leave now.
  int64_t end_job_time;  // When the watcher chose to end a hanging job. Written before `ends_job`.
};

// What has become of the store through which the node's watcher reached the others.
enum class StoreLoss : uint32_t { none, closed, silent };

// Set where the job's nodes meet; else 0.
struct Meeting {
  uint64_t id;     // Equal on all nodes of one attempt.
  uint32_t round;  // Of the call that this copy answers; 0 if it answers none.
  StoreLoss store_loss;
};

// What a node publishes when it starts. That names its ranks, and says nothing of how they fare.
inline constexpr uint32_t kOpeningRound = 1;

// The job said that it began this step, when the rank had made `position` operations.
struct StepLabel {
  uint64_t position;
  int64_t step;
};

struct StepLabels {
  uint64_t count;  // Written last.
  std::array<StepLabel, 64> ring;
};

// Outlasts the ring of operations and the table of groups.
struct Tally {
  uint64_t open_requests;  // MPI's, that were posted and have not been seen to end.
  int64_t poll_time;       // When a thread last asked in vain whether work or a message had come.
  std::array<uint64_t, 3> forgotten_groups;  // The sum of their `balance_of`; see agreement.h.
  uint64_t open_groups;                      // MPI's, that the job has made and not freed.
  // From when until when a thread has done nothing but ask MPI in vain.
  int64_t spin_start_time;
  int64_t spin_time;
  int32_t spinning_thread;
  uint32_t reserved;
};

// One for each kind and call site.
struct Remark {
  uint64_t count;     // Written last. 0 is an empty slot.
  uint64_t position;  // At the first time, as is the next.
  int64_t time;
  Ref name;
  Ref site;
  RemarkKind kind;
  std::array<uint8_t, 7> reserved;
};

struct Remarks {
  std::array<Remark, 8> misuses;
  std::array<Remark, 8> lapses;  // Apart, so that they cannot crowd out the misuses.
};

struct Header {
  int64_t copy_time;  // 0 while live.
  uint32_t features;
  uint32_t command;  // A digest of the command line without its digits; 0 if unknown.
  Identity identity;
  StopRequest stop;
  End end;
  Observed observed;
  Dropped dropped;
  std::array<Ref, kFactCount> facts;  // Text entries.
  std::array<Ref, 16> errors;
  uint32_t error_count;
  Ref exit_request;  // An Error: where the rank last raised SystemExit or called exit.
  uint32_t reports_wanted;
  uint32_t replies_printed;  // The rank printed the watcher's text.
  uint32_t reports_printed;  // The rank printed that, or its raw frames.
  uint32_t finalize_count;
  uint32_t missing_storage_count;
  uint32_t arena_used;
  Meeting meeting;
  uint64_t operation_count;
  Gpu gpu;
  Watch watch;
  StepLabels steps;
  uint64_t failed_operations;
  GpuProgress progress;
  Tally tally;
  Remarks remarks;
  Interpreter interpreter;
  Values values;
  Pace pace;
};

struct Buffer {
  int64_t count;  // Of elements; -1 if unknown.
  uint32_t element_size;
  Element element;
  Storage storage;
  uint16_t signature;  // Of a type that mixes elements, and equal for its repetitions; else 0.

  bool operator==(const Buffer&) const = default;
};

enum OperationFlag : uint8_t {
  kNonBlocking = 1U << 0,
  kUneven = 1U << 1,  // Counts may differ between ranks.
  kLocal = 1U << 2,   // Its runtime does not pass it on to the peers, so it has no sequence number.
  kTimedOnGpu = 1U << 3,  // Only in records without checkpoints; see `kGpuTimingStride`.
  kWaitedFor = 1U << 4,   // A thread has called torch's `wait` on it, MPI_Wait or MPI_Waitall.
  kMarked = 1U << 5,  // Its start and end are its own, and not those of the replay that it is in.
  kMayEndByItself = 1U << 6,  // It has a short time limit, or waits for an unrecorded request too.
  kPolled = 1U << 7,          // A thread has asked torch whether it has ended.
};

// In such a record, one NCCL collective in so many has the start on its GPU as its `start_time`.
inline constexpr uint64_t kGpuTimingStride = 7;

// What the caller says about an operation.
struct Tag {
  Buffer send{-1, 0, Element::unknown, Storage::unused, 0};
  Buffer receive{-1, 0, Element::unknown, Storage::unused, 0};
  int32_t peer = kNoPeer;  // The root or the other end, as a rank of the group.
  int32_t message_tag = 0;
  std::array<uint32_t, 4> shape{};  // The first dimensions; for MPI, see mpi_details.h.
  uint32_t shape_digest = 0;        // Of every dimension, or of a new group's members.
  uint8_t dimensions = 0;
  OperationKind kind = OperationKind::init;
  Reduction reduction = Reduction::none;
  uint8_t flags = 0;

  bool operator==(const Tag&) const = default;
  [[nodiscard]] constexpr Channel channel() const {
    return (flags & kLocal) != 0 ? Channel::none : channel_of(kind);
  }
  [[nodiscard]] constexpr std::span<const uint32_t> known_shape() const {
    return {shape.data(), dimensions < shape.size() ? dimensions : shape.size()};
  }
  [[nodiscard]] constexpr bool lacks_storage() const {
    return send.storage == Storage::missing || receive.storage == Storage::missing;
  }
};

// Whether the time in such a call is spent waiting for other ranks, or exchanging data with them.
constexpr bool may_block(const Tag& tag) {
  return (tag.flags & kNonBlocking) == 0 && tag.kind != OperationKind::file_access;
}

struct Operation {
  uint64_t number;  // Among all of the rank's operations, from 1. Written last; 0 while unfinished.
  uint64_t group;   // 0 if unknown.
  uint64_t sequence;
  int64_t start_time;
  int64_t end_time;
  Tag tag;
  Ref name;
  Ref site;
  Ref handling;  // An Error: the exception that the thread was handling.
  int32_t thread;
  uint32_t parent_distance;  // How many operations back the enclosing one is; 0 if none.
  State state;
  Runtime runtime;
  Start start_on_gpu;
  Finiteness input;        // Of a reduction.
  uint32_t stream;         // Equal for the operations of one GPU stream; 0 if none.
  uint32_t graph;          // Equal for the operations of one capture; 0 if none, or unknown.
  int64_t gpu_start_time;  // When `start_on_gpu` became `seen`.
  uint32_t launches;       // How many kernels the rank had launched before, modulo 2^32.
  uint32_t replay;         // Which replay of its graph this is, from 1; 0 if it is none.
  Ref captured_at;         // For a replay, the site of the call that was captured.
  Ref part;                // A text: the module or gradient bucket that it serves.
  // For a message, a digest of the tags of all earlier ones on its route, in any order; or 0.
  uint32_t earlier_tags;
  // For how many microseconds from its start the thread went on working; see `kNeverAwaited`.
  uint32_t busy_time;
  uint32_t collecting;  // The totals of `Pace` at its start, in 1,024 nanoseconds, modulo 2^32.
  uint32_t loading;
};

enum GroupFlag : uint8_t {
  kWorld = 1U << 0,
  kFreed = 1U << 1,
  kLooseMessages = 1U << 2,  // A wildcard or a cancellation: message counts prove nothing.
  kUnaligned = 1U << 3,      // Sequence numbers need not agree between the members.
  kAlias = 1U << 4,          // No group: `id` is what others call the group whose id is `digest`.
  kHadFailedCall = 1U << 5,  // Its runtime may not have counted that call.
  kHasUnfollowedGraph = 1U << 6,  // Replays that are not counted may shift its numbers.
  kJoined = 1U << 7,              // Each member has recorded only its own place.
};

enum GroupTrait : uint8_t {
  kReachesOtherJob = 1U << 0,  // Its members and its size are only those within this job.
  kFirstLockIsExclusive = 1U << 1,
};

struct Group {
  uint64_t id;  // Equal on all members. Written last.
  uint64_t collectives;
  uint64_t setups;
  uint64_t digest;  // Of the kinds, roots and reductions of its collectives so far.
  Ref name;
  Ref members;
  Ref remote_members;  // The other side of an MPI intercommunicator.
  int32_t size;
  int32_t own_rank;
  Runtime runtime;
  uint8_t flags;
  uint16_t
      short_time_limit;      // Of its operations, in seconds; 0 unless the job has set a short one.
  uint32_t argument_digest;  // Of the types and sizes of its collectives so far.
  uint32_t omission_digest;  // Of which of those were left out, since they need not agree.
  Ref maker;                 // The name of the call that made it, and that call's site.
  Ref site;
  Object object;
  uint8_t traits;
  uint16_t reserved;
  uint32_t window_unit;  // Of displacements, in bytes; 0 if accesses may go beyond the size.
  int64_t window_size;
  uint32_t locks;           // How many the rank holds on the window.
  int32_t first_lock_peer;  // The target of the oldest, or `kNoPeer` if that is not known.
};

struct ThrowSite {
  uint64_t count;
  uint64_t reached_python;
  uint64_t first_position;  // How many operations the rank had made.
  uint64_t last_position;
  Ref type;
  Ref stack;
};

enum class EntryKind : uint32_t {
  text = 1,
  module,
  source,
  stack,
  members,
  error,
  machine_state,
  launches,
  checkpoints,
  raises,
  spells,
  digests,
  parameters,
  keys,
  moments
};
inline constexpr EntryKind kLastEntryKind = EntryKind::moments;

// Each entry is this header and `size` bytes, padded to a multiple of 8.
struct Entry {
  EntryKind kind;
  uint32_t size;
};

struct FileStamp {
  int64_t size;  // -1 if the file could not be found.
  int64_t modified;
};

struct Module {
  uint64_t bias;   // An address in memory minus the address in the file.
  uint64_t start;  // Of its segments, as addresses in the file.
  uint64_t end;
  FileStamp stamp;
  Ref path;
  Ref build_id;  // Raw bytes in a text entry.
};

struct Source {
  FileStamp stamp;
  Ref path;
  uint32_t changed_since_start;
};

// Followed by the native frames, then the Python frames, each innermost first.
struct Stack {
  uint32_t native_count;
  uint32_t python_count;
  uint32_t python_of_main_thread;  // The thread itself ran no Python.
  uint32_t cut;                    // Outer frames were left out.
};

struct NativeFrame {
  uint64_t address;  // A return address, in the module's file; absolute without a module.
  Ref module;
  uint32_t reserved;
};

enum PythonFrameFlag : uint16_t {
  kEntersInterpreter = 1U << 0,  // Native code called this frame.
  kGenerated = 1U << 1,
  kApproximate = 1U << 2,
};

struct PythonFrame {
  Ref source;
  Ref function;
  Ref context_manager;
  int32_t line;
  int32_t end_line;
  int32_t column;  // In UTF-8 bytes; -1 if unknown.
  int32_t end_column;
  uint16_t flags;
  uint16_t inline_depth;  // From 1 in a frame that stands for compiled code, else 0.
};

// A members entry is a list of these; ranks are global and in the group's order.
struct RankRun {
  int32_t first;
  int32_t count;
  int32_t stride;
};

enum ErrorFlag : uint8_t {
  kFatal = 1U << 0,
  kOnWorkerThread = 1U << 1,
  kThrownOnOtherThread = 1U << 2,
  kStackOverflow = 1U << 3,
  kTruncation = 1U << 4,     // An MPI error: the message was longer than the buffer.
  kBadArgument = 1U << 5,    // An MPI error that this rank's own call caused.
  kExplicitCause = 1U << 6,  // `cause` came from `raise ... from`.
  kAfterPolling = 1U << 7,   // Its thread had long been asking whether work on a GPU has ended.
};

enum CallFlag : uint8_t {
  kSurvived = 1U << 0,   // The thread has since done other work.
  kDescribed = 1U << 1,  // The job asked for the error's text.
};

struct Error {
  int64_t time;
  uint64_t position;
  uint64_t address;  // Of a fault. For a failed call, how many launches the rank had made.
  int32_t code;      // The signal, the exit status, or the code of MPI, CUDA or NCCL.
  int32_t detail;    // A signal's si_code. For a failed call, the GPU's index or -1.
  int32_t sender;    // Of a signal that another process sent.
  Ref type;
  Ref message;
  Ref stack;
  Ref thrown_at;  // The stack of the C++ throw behind this error.
  Ref thrown_type;
  Ref machine_state;
  Ref cause;  // An earlier Error: the exception that was being handled.
  ErrorKind kind;
  uint8_t flags;
  Purpose purpose;  // Of a failed call, as are the next flags.
  uint8_t call_flags;
  std::array<uint8_t, 4> reserved;
};

// Only of so many latest launches does `is_finished` say anything.
inline constexpr uint64_t kRecentLaunches = 256;

// A launches entry is a ring of these.
struct Launch {
  uint64_t number;  // From 1. Written last.
  uint64_t stream;
  uint32_t context;  // A hash of its handle.
  Ref site;
  Ref kernel;       // A stack of one frame, in the kernel's host function.
  Ref kernel_name;  // If CUPTI gave one.
  LaunchKind kind;
  uint8_t is_finished;  // A synchronization has since succeeded.
  std::array<uint8_t, 6> reserved;
};

// A checkpoints entry is a table of these, in no order. Each says how the rank's GPU had spent its
// time when a collective ended. The totals are milliseconds, modulo 2^32.
struct Checkpoint {
  uint64_t group;
  uint64_t sequence;
  int64_t time;
  uint32_t in_group;   // Inside that group's collectives in which all wait for all.
  uint32_t elsewhere;  // Inside other operations.
  uint32_t computing;  // Inside none, with the host ahead of it or waiting for it.
  Ref name;
  Ref site;
  uint32_t check;  // See `check_of`.
};

// Followed by `module_count` Refs, then a copy of the stack from `stack_address` upwards. In a
// saved record it has no registers, and the words after the Refs are its frames, innermost first,
// up to the first that is 0.
struct MachineState {
  std::array<uint64_t, 32> registers;  // By DWARF number.
  uint64_t program_counter;
  uint64_t stack_address;
  uint32_t register_count;
  uint32_t module_count;
};

// Such a frame is an address in memory, with these bits.
inline constexpr uint64_t kIsFrame = uint64_t{1} << 63;
inline constexpr uint64_t kIsReturnAddress = uint64_t{1} << 62;

// Padding would carry a few bytes of a rank's stack into the file.
template <typename... Items>
inline constexpr bool kHaveNoPadding = (std::has_unique_object_representations_v<Items> && ...);
static_assert(
    kHaveNoPadding<Directory, Header, Control, Operation, Group, ThrowSite, Entry, Module, Source,
                   Stack, NativeFrame, PythonFrame, RankRun, Error, Launch, Checkpoint,
                   MachineState, Raise, Spell, DigestBlock, Parameter, KeyOrder, Moment>);

static_assert(offsetof(Header, interpreter) == 5176 && sizeof(Operation) == 176 &&
              sizeof(Group) == 96);
static_assert(sizeof(ThrowSite) == 40 && sizeof(Error) == 72 && sizeof(PythonFrame) == 32);
static_assert(sizeof(Checkpoint) == 48 && sizeof(Moment) == 40 && sizeof(KeptCall) == 64);
static_assert(sizeof(Spell) == 240 && sizeof(DigestBlock) == 112 && sizeof(Parameter) == 56 &&
              sizeof(KeyOrder) == 96);
static_assert(sizeof(Launch) == 40 && sizeof(Section) == 24 && sizeof(Control) == 40);

}  // namespace ranktrace::record::format
