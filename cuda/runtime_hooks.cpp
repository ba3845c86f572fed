// The CUDA runtime's calls that only need their result looked at.
#include "cuda/completion.h"
#include "cuda/runtime_call.h"
#include "cuda/runtime_calls.h"

namespace ranktrace::cuda {
namespace {

using Word = uintptr_t;

int reset_device(const RuntimeCall& call) {
  release_events();
  const int result = call();
  note_reset();
  return result;
}

const char* describe(const char* symbol, const void* caller, int code) {
  note_description();
  const char* (*real)(int) = nullptr;
  return plugin::bind(real, plugin::route(symbol, caller)) ? real(code) : "no CUDA runtime";
}

}  // namespace

// Passing more words than a function takes does no harm.
#define RANKTRACE_PLAIN(symbol, purpose)                                           \
  RANKTRACE_CUDA(symbol, purpose,                                                  \
                 (Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h), \
                 call(a, b, c, d, e, f, g, h))
#define RANKTRACE_STREAM(symbol, purpose) \
  RANKTRACE_PLAIN(symbol, purpose) RANKTRACE_PLAIN(symbol##_ptsz, purpose)
#define RANKTRACE_COPY(symbol, purpose) \
  RANKTRACE_PLAIN(symbol, purpose) RANKTRACE_PLAIN(symbol##_ptds, purpose)

RANKTRACE_RUNTIME_CALLS(RANKTRACE_PLAIN, RANKTRACE_STREAM, RANKTRACE_COPY)
RANKTRACE_CUDA(cudaDeviceReset, cleanup, (), reset_device(call))

RANKTRACE_HOOK const char* hook_error_string(int code) asm("cudaGetErrorString");
RANKTRACE_HOOK const char* hook_error_name(int code) asm("cudaGetErrorName");

const char* hook_error_string(int code) {
  return describe("cudaGetErrorString", __builtin_return_address(0), code);
}

const char* hook_error_name(int code) {
  return describe("cudaGetErrorName", __builtin_return_address(0), code);
}

}  // namespace ranktrace::cuda
