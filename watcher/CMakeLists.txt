add_library(ranktrace_watcher STATIC
  announcer.cpp
  attempt.cpp
  cleanup.cpp
  fleet/fleet.cpp
  fleet/metrics.cpp
  fleet/otlp.cpp
  fleet/outcome.cpp
  fleet/target.cpp
  handover.cpp
  last_word.cpp
  launcher_log.cpp
  live/events.cpp
  live/gpu_listener.cpp
  live/live_evidence.cpp
  live/live_ranks.cpp
  live/questions.cpp
  live/review_schedule.cpp
  live/snapshot_request.cpp
  nodes/coordinator/coordinator.cpp
  nodes/coordinator/leader.cpp
  nodes/coordinator/wait_alarm.cpp
  nodes/exchange/exchange.cpp
  nodes/exchange/folder_exchange.cpp
  nodes/exchange/round_json.cpp
  nodes/exchange/store_exchange.cpp
  nodes/exchange/tcp_store.cpp
  nodes/judgement.cpp
  nodes/member.cpp
  nodes/venues/folder_venue.cpp
  nodes/venues/store_venue.cpp
  nodes/venues/venue_finder.cpp
  root_cause.cpp
  watch.cpp)
ranktrace_compile_by_folder(ranktrace_watcher)
target_link_libraries(ranktrace_watcher PUBLIC ranktrace_report
  PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS} pthread)
