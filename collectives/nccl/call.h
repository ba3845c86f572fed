// One call of the job into NCCL, from its hook's entry to its return.
#pragma once

#include "collectives/nccl/abi.h"
#include "collectives/operation.h"
#include "cuda/failures.h"

namespace ranktrace::collectives::nccl {

using record::Purpose;

class Call {
 public:
  Call(const char* name, void* real, plugin::Caller caller);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  // False when tracing is off, and for the calls that NCCL makes of its own functions.
  [[nodiscard]] bool is_traced() const { return is_traced_; }
  [[nodiscard]] const void* real() const { return real_; }

  template <typename... Arguments>
  int operator()(Arguments... arguments) const {
    return real_ == nullptr ? common::kNcclInvalidUsage
                            : reinterpret_cast<int (*)(Arguments...)>(real_)(arguments...);
  }

  [[nodiscard]] Future begin(Group* group, const Tag& tag, uint32_t stream = 0) const {
    Origin origin = origin_;
    origin.stream = stream;
    return begin_operation(origin, group, tag);
  }

  // Notes a failure with NCCL's text for it, or else a success. Returns the result.
  int checked(int result, Purpose purpose) const {  // NOLINT(modernize-use-nodiscard)
    if (is_accepted(result)) {
      cuda::note_success(purpose);
    } else {
      note_failure(result, purpose);
    }
    return result;
  }

  // NCCL may warn of a link that is down, and still report no error.
  void note_absence_of_errors() const;

  static bool is_under_way();     // On this thread.
  static bool has_been_traced();  // On any thread.

 private:
  [[nodiscard]] std::string_view last_warning() const;
  void note_failure(int result, Purpose purpose) const;

  Origin origin_;
  void* real_;
  bool is_traced_;
  uint32_t failures_before_;
};

}  // namespace ranktrace::collectives::nccl
