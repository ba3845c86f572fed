// MPI_Init, MPI_Finalize and MPI_Abort.
#include <utility>
#include "collectives/mpi/fatal_errors.h"
#include "collectives/mpi/hook.h"
#include "plugin/failures/failure.h"
#include "plugin/identity/process_facts.h"
#include "plugin/python/agent.h"
#include "plugin/stacks/idle_threads.h"

namespace ranktrace::collectives::mpi {
namespace {

// Only MPI knows the rank if its launcher is none of the known ones.
void become_rank_after_init(Call& call) {
  const Communicator world = inspect_communicator(abi().world);
  // Frameworks import mpi4py only to look for an MPI job. torch may yet make this any rank.
  if (world.size == 1 && plugin::current_session() == nullptr &&
      plugin::python::find_api() != nullptr)
    return;
  if (plugin::become_rank(plugin::launch_as(world.rank, world.size, {})) != nullptr) {
    call.begin(expect_world(world.rank, world.size), {.kind = Kind::init});
  }
}

Call* finalizing = nullptr;

void begin_finalize() {
  Call* call = std::exchange(finalizing, nullptr);
  if (call == nullptr) return;
  call->expect_callbacks(false);
  call->begin(Description(Kind::finalize, find_communicator(abi().world)));
  set_tracing(false);
}

// MPI_Finalize first deletes the attributes of MPI_COMM_SELF, the oldest last, and libraries make
// collectives from those callbacks. So the rank leaves only when it comes to this attribute.
void watch_finalize() {
  const auto copy_nothing = [](Handle, int, void*, void*, void*, int* is_copied) {
    *is_copied = 0;
    return kSuccess;
  };
  const auto on_removal = [](Handle, int, void*, void*) {
    begin_finalize();
    return kSuccess;
  };
  int key = 0;
  if (library().call.create_keyval(copy_nothing, on_removal, &key, nullptr) != kSuccess) return;
  library().call.set_attr(abi().self, key, nullptr);
  library().call.free_keyval(&key);
}

template <typename Initialize>
int initialize(Call& call, Initialize real) {
  if (!plugin::process_facts().enabled || !call.is_outermost() || find_library() == nullptr) {
    return real();
  }
  const auto launch = plugin::mpi_launch();
  if (launch && plugin::become_rank(*launch) != nullptr) {
    call.begin(expect_world(launch->rank, launch->world_size), {.kind = Kind::init});
  }
  plugin::note_threads_of_job();
  const int result = real();
  plugin::note_threads_of_runtime();
  if (result == kSuccess && !launch) become_rank_after_init(call);
  if (result == kSuccess && plugin::current_session() != nullptr) {
    add_builtin_communicators();
    watch_fatal_errors();
    watch_finalize();
    plugin::python::attach_soon();
    set_tracing(true);
  }
  return call.finish(result);
}

// The MPI 5 ABI numbers its levels higher, which only costs some proofs.
int note_thread_level(int result, int required) {
  constexpr int kSerialized = 2;
  const plugin::Session* session = plugin::current_session();
  if (session != nullptr && required > kSerialized)
    session->note(record::format::kMpiThreadMultiple);
  return result;
}

int finalize(Call& call, Next& next) {
  if (!call.is_traced()) return next();
  finalizing = &call;
  call.expect_callbacks(true);
  const int result = next();
  begin_finalize();
  return call.finish(result);
}

// The job's own error handler may call this from within another MPI call.
int abort_job(Next& next, Handle communicator, int code) {
  plugin::python::before_leaving_without_gil();
  if (plugin::Session* session = plugin::current_session();
      session != nullptr && !session->failed) {
    plugin::fail_here(*session, record::ErrorKind::mpi_abort, code);
  }
  return next(communicator, code);
}

}  // namespace

// clang-format off
RANKTRACE_MPI(Init, (int* count, char*** arguments),
    initialize(call, [&] { return next(count, arguments); }))
RANKTRACE_MPI(Init_thread, (int* count, char*** arguments, int required, int* provided),
    note_thread_level(
        initialize(call, [&] { return next(count, arguments, required, provided); }), required))
RANKTRACE_MPI(Finalize, (), finalize(call, next))
RANKTRACE_MPI(Abort, (Handle comm, int code), abort_job(next, comm, code))
// clang-format on

}  // namespace ranktrace::collectives::mpi
