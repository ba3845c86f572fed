add_library(ranktrace SHARED
  future.cpp
  groups.cpp
  mpi/buffer_checks.cpp
  mpi/call.cpp
  mpi/collective_hooks.cpp
  mpi/communicator_hooks.cpp
  mpi/communicators.cpp
  mpi/construction.cpp
  mpi/datatype_hooks.cpp
  mpi/datatypes.cpp
  mpi/description.cpp
  mpi/error_handlers.cpp
  mpi/fatal_errors.cpp
  mpi/file_hooks.cpp
  mpi/library.cpp
  mpi/lifetime_hooks.cpp
  mpi/message_hooks.cpp
  mpi/partitioned_hooks.cpp
  mpi/probing.cpp
  mpi/remarks.cpp
  mpi/request_hooks.cpp
  mpi/requests.cpp
  mpi/window_hooks.cpp
  mpi/windows.cpp
  nccl/aborts.cpp
  nccl/births.cpp
  nccl/call.cpp
  nccl/collective_hooks.cpp
  nccl/communicator_hooks.cpp
  nccl/communicators.cpp
  nccl/description.cpp
  nccl/graph_hooks.cpp
  nccl/graph_marks.cpp
  nccl/graphs.cpp
  nccl/issued.cpp
  nccl/pace.cpp
  nccl/profiler.cpp
  nccl/starts.cpp
  operation.cpp
  symbol_lookup.cpp
  torch/adapter_loader.cpp
  torch/native_module.cpp
  torch/process_groups.cpp
  torch/training.cpp
  torch/torch_hooks.cpp
  torch/waits.cpp
  values/digests.cpp
  values/inputs.cpp
  values/keys.cpp
  values/looks.cpp)
target_link_libraries(ranktrace PRIVATE ranktrace_cuda ranktrace_plugin)
ranktrace_runs_in_rank(ranktrace)

# Linking as C makes any use of libstdc++ an error: the job may need a newer one than the system's.
set_target_properties(ranktrace PROPERTIES LINKER_LANGUAGE C)
set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")
set(CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES "")
target_link_options(ranktrace PRIVATE -static-libgcc
  LINKER:--no-undefined,--as-needed,-z,nodelete,-z,now
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_property(TARGET ranktrace APPEND PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
