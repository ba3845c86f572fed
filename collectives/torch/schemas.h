// The `c10d` operators, for the adapter and for the Python fallback. A torch may lack some.
#pragma once

#include <array>

#include "record/vocabulary.h"

namespace ranktrace::collectives::torch {

struct Schema {
  const char* operator_name;
  const char* name;  // As in torch.distributed.
  record::OperationKind kind;
  bool uneven = false;
};

inline constexpr auto kSchemas = [] {
  using Kind = record::OperationKind;
  return std::to_array<Schema>({
      {"allreduce_", "all_reduce", Kind::all_reduce},
      {"allreduce_coalesced_", "all_reduce_coalesced", Kind::all_reduce},
      {"broadcast_", "broadcast", Kind::broadcast},
      {"reduce_", "reduce", Kind::reduce},
      {"allgather_", "all_gather", Kind::all_gather},
      {"_allgather_base_", "all_gather_into_tensor", Kind::all_gather},
      {"allgather_coalesced_", "all_gather_coalesced", Kind::all_gather},
      {"allgather_into_tensor_coalesced_", "all_gather_into_tensor", Kind::all_gather},
      {"gather_", "gather", Kind::gather},
      {"gather_into_tensor_", "gather_into_tensor", Kind::gather},
      {"scatter_", "scatter", Kind::scatter},
      {"reduce_scatter_", "reduce_scatter", Kind::reduce_scatter},
      {"_reduce_scatter_base_", "reduce_scatter_tensor", Kind::reduce_scatter},
      {"reduce_scatter_tensor_coalesced_", "reduce_scatter_tensor", Kind::reduce_scatter},
      {"alltoall_", "all_to_all", Kind::all_to_all, true},
      {"alltoall_base_", "all_to_all_single", Kind::all_to_all, true},
      {"barrier", "barrier", Kind::barrier},
      {"monitored_barrier_", "monitored_barrier", Kind::barrier},
      {"send", "send", Kind::send},
      {"recv_", "recv", Kind::receive},
      {"recv_any_source_", "recv", Kind::receive},
  });
}();

}  // namespace ranktrace::collectives::torch
