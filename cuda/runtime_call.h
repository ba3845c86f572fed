// One call of the job into a shared CUDA runtime.
#pragma once

#include <utility>

#include "cuda/abi.h"
#include "cuda/failures.h"
#include "plugin/binding/lookup.h"
#include "plugin/binding/routing.h"
#include "plugin/stacks/call_site.h"

namespace ranktrace::cuda {

class RuntimeCall {
 public:
  RuntimeCall(const char* symbol, Purpose purpose, const plugin::Caller& caller)
      : symbol_(symbol),
        purpose_(purpose),
        caller_(caller),
        real_(plugin::route(symbol, caller.return_address)) {}

  // Makes the real call, and notes its outcome.
  template <typename... Arguments>
  int operator()(Arguments... arguments) const {
    if (real_ == nullptr) return kNoDriver;
    const Inside inside(purpose_);
    const int result = reinterpret_cast<int (*)(Arguments...)>(real_)(arguments...);
    note(result);
    return result;
  }

  [[nodiscard]] const plugin::Caller& caller() const { return caller_; }

  // Whether a hook is recording this thread's call already.
  static bool is_inside();

 private:
  // Counts the calls in which a thread may wait for its GPU.
  class Inside {
   public:
    explicit Inside(Purpose purpose);
    Inside(const Inside&) = delete;
    Inside& operator=(const Inside&) = delete;
    ~Inside();

   private:
    plugin::Session* session_;
    bool was_inside_;
  };

  void note(int result) const;

  const char* symbol_;
  Purpose purpose_;
  plugin::Caller caller_;
  void* real_;
};

// "cudaMemcpy" for "cudaMemcpy_ptds" or "cudaMemcpy_v3020"; "cudaLaunchKernel" for nvcc's form.
std::string_view plain_name(std::string_view symbol);

}  // namespace ranktrace::cuda

// The body is an expression that may use `call` and the parameters.
#define RANKTRACE_CUDA(symbol, purpose, parameters, ...)                 \
  RANKTRACE_HOOK int hook_##purpose##symbol parameters asm(#symbol);     \
  int hook_##purpose##symbol parameters {                                \
    const RuntimeCall call(#symbol, Purpose::purpose, RANKTRACE_CALLER); \
    return __VA_ARGS__;                                                  \
  }

// The same for a call that took further words in an older version of CUDA.
#define RANKTRACE_CUDA_OF_ANY_VERSION RANKTRACE_CUDA
