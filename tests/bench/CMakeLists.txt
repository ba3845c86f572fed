# scripts/bench compiles the other programs here, with each MPI's own compiler.
add_executable(generate_job generate_job.cpp)
target_link_libraries(generate_job PRIVATE ranktrace_record)
add_executable(simulate_nodes simulate_nodes.cpp)
target_link_libraries(simulate_nodes PRIVATE ranktrace_watcher)
