// Failed CUDA and NCCL calls. Nothing is printed: only the rank's end shows whether one mattered.
#pragma once

#include <string_view>

#include "record/vocabulary.h"

namespace ranktrace::cuda {

using record::Purpose;

struct FailedCall {
  record::ErrorKind kind;
  std::string_view name;
  int code;
  Purpose purpose;
  std::string_view message;
};

// Whether a CUDA call's result is an error, and not an answer such as "not ready".
bool is_failure(int result);

// Call it on the thread that got the error.
void note_failure(const FailedCall& call);

// The thread has got past its last failure if this purpose shows so.
void note_success(Purpose purpose);

// The thread has asked for an error's text, as a job does to complain.
void note_description();

// How many failures this thread has noted.
uint32_t failures_of_thread();

// A reset clears a sticky error. The job has survived it once it does more work.
void note_reset();

}  // namespace ranktrace::cuda
