# A test double of current NCCL, shared and static, and one of a user's own profiler plugin.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/doubles/nccl)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/doubles/nccl)
find_package(Threads REQUIRED)

add_library(nccl_double_core OBJECT
  communicator.cpp datatypes.cpp driver.cpp enqueue.cpp errors.cpp exchange.cpp group.cpp kernel.cpp
  launch.cpp network.cpp profiler_host.cpp wire.cpp)
target_link_libraries(nccl_double_core PUBLIC nvidia_headers Threads::Threads ${CMAKE_DL_LIBS})

# Compiled twice, since only the shared library exports them.
set(entry_points api_collectives.cpp api_communicator.cpp api_create.cpp api_library.cpp
  api_memory.cpp)

add_library(nccl_double SHARED ${entry_points})
target_compile_definitions(nccl_double PRIVATE NCCL_DOUBLE_SHARED)
target_link_libraries(nccl_double PRIVATE nccl_double_core)
target_link_options(nccl_double PRIVATE LINKER:--no-undefined)
set_target_properties(nccl_double PROPERTIES OUTPUT_NAME nccl SOVERSION 2)
set(nccl_internal_error 3)
stand_in_for_wheels(nccl_double libnccl.so.2 ${nccl_internal_error})

add_library(nccl_double_static STATIC ${entry_points})
target_link_libraries(nccl_double_static PRIVATE nccl_double_core)
set_target_properties(nccl_double_static PROPERTIES OUTPUT_NAME nccl_static)

foreach(target nccl_double_core nccl_double nccl_double_static)
  ranktrace_compile_by_folder(${target})
endforeach()

add_library(users_profiler MODULE users_profiler.cpp)
