# Code that runs inside a rank may need libc alone. The job's exceptions still unwind through it.
function(ranktrace_runs_in_rank target)
  target_compile_options(${target} PRIVATE
    -fno-exceptions -fno-rtti -fno-threadsafe-statics -fasynchronous-unwind-tables
    -ftls-model=initial-exec -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS)
endfunction()
