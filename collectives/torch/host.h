// What the plugin offers its torch adapter. Both are built from one source, so this may change.
#pragma once

#include <cstdint>
#include <string_view>

#include "collectives/values/bucket.h"
#include "common/numbers.h"
#include "record/format.h"

namespace ranktrace::collectives::torch {

// libstdc++'s std::vector, which the plugin only passes on.
struct OpaqueVector {
  void* begin;
  void* end;
  void* capacity;
};

using ExtractStorages = OpaqueVector (*)(const void* value);

// An intrusive_ptr. The destructor makes it travel as one does.
struct OpaquePointer {
  void* target;
  ~OpaquePointer() {}  // NOLINT(modernize-use-equals-default)
};

using RunCommHook = OpaquePointer (*)(void* reducer, void* bucket);

struct TorchCall {
  const char* name;  // It must live for ever.
  const void* process_group;
  bool is_on_cpu;  // A group may have another back end for each kind of device.
  record::format::Ref part;
  bool is_in_background;  // The caller works on until it waits for it.
};

// Which checks of `values/checks.h` an operation on the CPU gets.
struct WantedChecks {
  bool of_input;
  bool of_result;
};

struct Host {
  // Returns the operation's number, or 0 if nothing is recorded.
  uint64_t (*begin)(const TorchCall& call, const record::format::Tag& tag);

  // Stores the name of a part of the model.
  record::format::Ref (*name_part)(std::string_view name);

  // Makes this thread's next operations children of that one. Returns the one to restore.
  uint64_t (*enclose_in)(uint64_t operation);

  void (*advance)(uint64_t operation, record::State state);

  // The call has thrown, and returns no Work.
  void (*abandon)(uint64_t operation);

  // A wait on this Work is one for that operation.
  void (*note_work)(const void* work, uint64_t operation);
  void (*note_wait)(uint64_t operation);

  // True if the operation is on a GPU that the plugin does not follow, so that torch's word on its
  // end is wanted.
  bool (*hand_over)(uint64_t operation);

  // A back end says that an operation has timed out or failed.
  void (*give_up)();

  void (*note_optimizer_step)();
  void (*note_scaler_update)();
  void (*note_batch)(int64_t start);  // A DataLoader has given one, which was asked for then.

  WantedChecks (*begin_checks)(uint64_t operation, bool is_on_cpu);
  void (*check_input)(uint64_t operation, uint32_t piece, const common::Numbers& numbers);
  void (*check_result)(uint64_t operation, uint32_t piece, const common::Numbers& numbers);
  const values::Bucket* (*enter_bucket)(const values::Bucket* bucket);
};

struct Adapter {
  // Stands in for Future::extractStorages, which it gets as `real`.
  OpaqueVector (*extract_storages)(const void* value, ExtractStorages real);

  // Stands in for torch's symbolizing stack fetcher.
  void (*set_lazy_fetcher)();

  // Stands in for the call by which DDP reduces a bucket of gradients.
  OpaquePointer (*run_comm_hook)(void* reducer, void* bucket, RunCommHook real);

  // For a new ProcessGroup.
  void (*listen_to)(void* process_group);

  // Defines the operator by which Python hands over the Work of a call on a back end.
  bool (*offer_to_follow)();

  // For a parameter under DDP, by the address of its TensorImpl.
  void (*name_parameter)(const void* tensor, std::string_view name);
};

// Returns null if the adapter cannot serve this torch.
using StartAdapter = const Adapter* (*)(const Host* host);
inline constexpr const char* kStartAdapter = "ranktrace_start_torch_adapter";

}  // namespace ranktrace::collectives::torch
