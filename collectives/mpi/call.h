// One call of the job into MPI, from its hook's entry to its return.
#pragma once

#include "collectives/mpi/description.h"

namespace ranktrace::collectives::mpi {

// On between MPI_Init and MPI_Finalize, if this rank has a record.
void set_tracing(bool on);

class Call {
 public:
  Call(const char* name, plugin::Caller caller);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  // False for the calls that MPI, a Fortran binding or another tool makes on behalf of the job's.
  [[nodiscard]] bool is_outermost() const { return self_ != nullptr; }
  [[nodiscard]] bool is_traced() const;

  [[nodiscard]] const Origin& origin() const { return origin_; }

  // MPI runs callbacks of the job's in this call. Their calls count as the job's own.
  void expect_callbacks(bool are_expected) { expects_callbacks_ = are_expected; }

  Future begin(Group* group, const Tag& tag);
  Future begin(const Description& description);

  // Completes what this call began, by MPI's result, and returns that result.
  int finish(int result);

  // MPI will not return from an error: fails what the thread's current call began.
  static void fail_current();

  // The job's handler for this error may leave by an exception or a jump, so the call ends now.
  static void leave_current(int error);

 private:
  void fail(int error);

  // An exception or longjmp may pass a hook, so a Call counts only while this points to itself.
  const Call* volatile self_ = nullptr;
  Call* outer_ = nullptr;
  bool expects_callbacks_ = false;
  Origin origin_;
  std::array<Future, 2> begun_{};
};

}  // namespace ranktrace::collectives::mpi
