// The words of a record. Their numbers are stored: add to the end of a list, never renumber.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace ranktrace::record {

// A presumed process has a rank's variables, and has yet to show that it is that rank.
enum class Role : uint8_t { rank, worker, presumed };
enum class Launcher : uint8_t { unknown, torchrun, open_mpi, hydra, slurm, pals, flux };
enum class Runtime : uint8_t { mpi, torch, nccl };

enum class OperationKind : uint8_t {
  init,
  finalize,
  new_group,
  create_group,
  free_group,
  barrier,
  broadcast,
  reduce,
  all_reduce,
  gather,
  all_gather,
  scatter,
  reduce_scatter,
  all_to_all,
  scan,
  exclusive_scan,
  neighbor_all_gather,
  neighbor_all_to_all,
  send,
  receive,
  probe,
  wait,
  configure,  // All members change a group together, as when they register a window.
  connect,    // Meets the processes of another job, or starts them.
  prepare,    // Makes a persistent collective.
  close,      // Frees a group, and all members must.
  manage,     // Any other collective on a file or a window.
  file_read,
  file_write,
  fence,
  file_access,   // By one rank alone.
  flush_buffer,  // Waits until the buffered sends have gone.
  lock,
  shared_lock,
  unlock,
  flush,
  access,  // A one-sided put, get or accumulation.
  // MPI_Win_post, _start, _complete and _wait are one operation for each of their peers.
  expose,
  begin_access,
  end_access,
  end_exposure,
};

constexpr bool is_one_sided(OperationKind kind) {
  return kind >= OperationKind::lock && kind <= OperationKind::end_exposure;
}

// These are numbered within their kind and peer.
constexpr bool is_epoch_step(OperationKind kind) {
  return kind >= OperationKind::expose && kind <= OperationKind::end_exposure;
}

// Such a kind stands for several calls, and all members must make the same one.
constexpr bool goes_by_name(OperationKind kind) {
  return kind == OperationKind::create_group ||
         (kind >= OperationKind::configure && kind <= OperationKind::manage);
}

// Operations are numbered within their group and channel, and for messages within their peer.
enum class Channel : uint8_t { setup, collective, send, receive, none };

constexpr Channel channel_of(OperationKind kind) {
  switch (kind) {
    case OperationKind::init:
    case OperationKind::new_group:
    case OperationKind::configure: return Channel::setup;
    case OperationKind::send: return Channel::send;
    case OperationKind::receive: return Channel::receive;
    case OperationKind::finalize:
    case OperationKind::free_group:
    case OperationKind::probe:
    case OperationKind::wait: return Channel::none;
    default: return kind < OperationKind::file_access ? Channel::collective : Channel::none;
  }
}

enum class State : uint8_t {
  started,  // The call has not returned.
  posted,   // The call returned; the work is under way.
  awaited,  // Posted, and the rank has since waited or tested for it.
  completed,
  failed,
  untracked,  // The call returned, and its runtime will not say when the work ends.
  captured,   // Into a CUDA graph. It runs at each replay.
};

// Whether a GPU has got to an operation that its host has enqueued.
enum class Start : uint8_t { unknown, not_yet, seen };

enum class Storage : uint8_t {
  unused,  // This side means nothing on this rank, or the operation has no such side.
  present,
  empty,
  in_place,
  meta,
  sparse,
  missing,  // Required, but null, undefined or too small.
  // These two are only suspicious: some systems let a GPU reach any memory.
  unregistered,  // The CUDA driver does not know the address.
  overrun,       // The buffer runs past the end of its allocation.
};

enum class Element : uint8_t {
  unknown,
  byte,
  boolean,
  signed_integer,
  unsigned_integer,
  floating,
  brain_floating,
  complex,
};

// The worst that a check has found in a buffer.
enum class Finiteness : uint8_t { unchecked, finite, infinite, nan };

enum class Reduction : uint8_t {
  none,
  sum,
  product,
  min,
  max,
  average,
  logical_and,
  logical_or,
  logical_xor,
  bitwise_and,
  bitwise_or,
  bitwise_xor,
  min_location,
  max_location,
  custom,
};

enum class ErrorKind : uint8_t {
  python_exception,
  cpp_exception,
  signal,
  mpi_error,
  mpi_abort,
  exit,
  cuda_error,
  nccl_error,
  sanitizer,
};

// Why a job makes a CUDA or NCCL call. That decides what its failure or success says.
enum class Purpose : uint8_t {
  work,
  launch,
  setup,    // Or a wait. Error paths make these too, so success says nothing.
  probe,    // Asks what is there, so failure is an answer.
  cleanup,  // Also made on the way out after an error.
  echo,     // Repeats an earlier call's error.
  poll,     // Asks about work that is under way.
  monitor,  // Not the job's call, but ranktrace's own.
};

enum class LaunchKind : uint8_t { kernel, graph };

enum class Ending : uint8_t { none, exit, signal, exec };

// What a group stands for. Each of these orders its operations apart from the others.
enum class Object : uint8_t {
  communicator,
  window,
  file,
  persistent_collective,
  partitioned_messages,  // Of one communicator.
};

// What a rank has noticed in its own calls of MPI.
enum class RemarkKind : uint8_t {
  access_outside_epoch,
  access_without_fence,  // The window was freed, or another epoch began, before the next fence.
  epoch_left_open,       // When its window was freed.
  open_collective,       // Its request was never completed.
  // A job may get away with the rest.
  overlapping_receive,
  freed_receive,
  open_request,
  unfreed_request,  // A persistent one.
};

constexpr bool is_misuse(RemarkKind kind) { return kind < RemarkKind::overlapping_receive; }

// clang-format off
inline constexpr auto kRoleNames = std::to_array<std::string_view>({"rank", "worker", "presumed"});
inline constexpr auto kLauncherNames = std::to_array<std::string_view>({
    "unknown", "torchrun", "open_mpi", "hydra", "slurm", "pals", "flux"});
inline constexpr auto kRuntimeNames = std::to_array<std::string_view>({"mpi", "torch", "nccl"});
inline constexpr auto kOperationNames = std::to_array<std::string_view>({
    "init", "finalize", "new_group", "create_group", "free_group", "barrier", "broadcast", "reduce",
    "all_reduce", "gather", "all_gather", "scatter", "reduce_scatter", "all_to_all", "scan",
    "exclusive_scan", "neighbor_all_gather", "neighbor_all_to_all", "send", "receive", "probe",
    "wait", "configure", "connect", "prepare", "close", "manage", "file_read", "file_write",
    "fence", "file_access", "flush_buffer", "lock", "shared_lock", "unlock", "flush", "access",
    "expose", "begin_access", "end_access", "end_exposure"});
inline constexpr auto kStateNames = std::to_array<std::string_view>({
    "started", "posted", "awaited", "completed", "failed", "untracked", "captured"});
inline constexpr auto kStartNames = std::to_array<std::string_view>({"unknown", "not_yet", "seen"});
inline constexpr auto kStorageNames = std::to_array<std::string_view>({
    "unused", "present", "empty", "in_place", "meta", "sparse", "missing", "unregistered",
    "overrun"});
inline constexpr auto kElementNames = std::to_array<std::string_view>({
    "unknown", "byte", "bool", "int", "uint", "float", "bfloat", "complex"});
inline constexpr auto kFinitenessNames = std::to_array<std::string_view>({
    "unchecked", "finite", "infinite", "nan"});
inline constexpr auto kReductionNames = std::to_array<std::string_view>({
    "none", "sum", "product", "min", "max", "average", "logical_and", "logical_or", "logical_xor",
    "bitwise_and", "bitwise_or", "bitwise_xor", "min_location", "max_location", "custom"});
inline constexpr auto kErrorNames = std::to_array<std::string_view>({
    "python_exception", "cpp_exception", "signal", "mpi_error", "mpi_abort", "exit", "cuda_error",
    "nccl_error", "sanitizer"});
inline constexpr auto kPurposeNames = std::to_array<std::string_view>({
    "work", "launch", "setup", "probe", "cleanup", "echo", "poll", "monitor"});
inline constexpr auto kLaunchKindNames = std::to_array<std::string_view>({"kernel", "graph"});
inline constexpr auto kEndingNames = std::to_array<std::string_view>({
    "none", "exit", "signal", "exec"});
inline constexpr auto kObjectNames = std::to_array<std::string_view>({
    "communicator", "window", "file", "persistent collective", "partitioned message"});
inline constexpr auto kRemarkNames = std::to_array<std::string_view>({
    "access_outside_epoch", "access_without_fence", "epoch_left_open", "open_collective",
    "overlapping_receive", "freed_receive", "open_request", "unfreed_request"});
// clang-format on

constexpr const auto& names_for(Role /*type*/) { return kRoleNames; }
constexpr const auto& names_for(Launcher /*type*/) { return kLauncherNames; }
constexpr const auto& names_for(Runtime /*type*/) { return kRuntimeNames; }
constexpr const auto& names_for(OperationKind /*type*/) { return kOperationNames; }
constexpr const auto& names_for(State /*type*/) { return kStateNames; }
constexpr const auto& names_for(Start /*type*/) { return kStartNames; }
constexpr const auto& names_for(Storage /*type*/) { return kStorageNames; }
constexpr const auto& names_for(Element /*type*/) { return kElementNames; }
constexpr const auto& names_for(Finiteness /*type*/) { return kFinitenessNames; }
constexpr const auto& names_for(Reduction /*type*/) { return kReductionNames; }
constexpr const auto& names_for(ErrorKind /*type*/) { return kErrorNames; }
constexpr const auto& names_for(Purpose /*type*/) { return kPurposeNames; }
constexpr const auto& names_for(LaunchKind /*type*/) { return kLaunchKindNames; }
constexpr const auto& names_for(Ending /*type*/) { return kEndingNames; }
constexpr const auto& names_for(Object /*type*/) { return kObjectNames; }
constexpr const auto& names_for(RemarkKind /*type*/) { return kRemarkNames; }

template <typename Word>
constexpr bool is_known(Word word) {
  return static_cast<size_t>(word) < names_for(word).size();
}

template <typename Word>
constexpr std::string_view name_of(Word word) {
  return is_known(word) ? names_for(word)[static_cast<size_t>(word)] : "?";
}

}  // namespace ranktrace::record
