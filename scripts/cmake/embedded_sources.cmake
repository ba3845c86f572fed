# The command compiles these for the user's torch; their digest is part of the cache key.
ranktrace_embed(${PROJECT_BINARY_DIR}/generated/adapter_sources.h kAdapterSources
  ${PROJECT_SOURCE_DIR}
  collectives/storage.h
  collectives/torch/adapter/adapter.cpp
  collectives/torch/adapter/arguments.h
  collectives/torch/adapter/completion.h
  collectives/torch/adapter/lazy_backtrace.h
  collectives/torch/adapter/parts.h
  collectives/torch/adapter/storage_guard.h
  collectives/torch/adapter/tensors.h
  collectives/torch/adapter/values.h
  collectives/torch/host.h
  collectives/torch/schemas.h
  collectives/torch/tags.h
  collectives/values/bucket.h
  common/clock.h
  common/hash.h
  common/numbers.h
  common/timing.h
  record/format.h
  record/interpreter_format.h
  record/pace_format.h
  record/value_format.h
  record/vocabulary.h)

# The plugin runs these in the job's interpreter.
ranktrace_embed(${PROJECT_BINARY_DIR}/generated/agent_sources.h kAgentSources ${PROJECT_SOURCE_DIR}
  collectives/torch/agent/_ranktrace_backends.py
  collectives/torch/agent/_ranktrace_calls.py
  collectives/torch/agent/_ranktrace_fallback.py
  collectives/torch/agent/_ranktrace_replicas.py
  collectives/torch/agent/_ranktrace_torch.py
  plugin/python/agent/_ranktrace_children.py
  plugin/python/agent/_ranktrace_compiled.py
  plugin/python/agent/_ranktrace_exceptions.py
  plugin/python/agent/_ranktrace_frames.py
  plugin/python/agent/_ranktrace_hooks.py
  plugin/python/agent/_ranktrace_packages.py)
