// Healthy jobs of three ranks, each of which stands for seconds where it looks like a proved hang.
#include <semaphore.h>
#include <unistd.h>

#include <array>
#include <csetjmp>
#include <stdexcept>
#include <thread>

#include "named_cases.h"

namespace {

void pause_past_a_proof() { usleep(2'500'000); }

// Rank 0 waits for rank 1, which waits for it, or for what rank 2 is late to do.
void wait_for_either(MPI_Request other, void (*late)()) {
  int value = 0;
  if (rank == 0) {
    std::array requests{other, post_receive_from(1, value)};
    int which = 0;
    MPI_Waitany(2, requests.data(), &which, MPI_STATUS_IGNORE);
    send_to(1);
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  } else if (rank == 1) {
    receive_from(0);
    send_to(0);
  } else {
    pause_past_a_proof();
    late();
  }
}

void old_request() {
  start_mpi();
  int value = 0;
  MPI_Request request = rank == 0 ? post_receive_from(2, value) : MPI_REQUEST_NULL;
  fill_the_ring();
  wait_for_either(request, [] { send_to(0); });
}

void unrecorded_request() {
  start_mpi(MPI_THREAD_MULTIPLE);
  MPI_Request request = MPI_REQUEST_NULL;
  std::thread completer;
  if (rank == 0) {
    const auto describe = [](void* /*state*/, MPI_Status* status) {
      return MPI_Status_set_cancelled(status, 0);
    };
    MPI_Grequest_start(
        describe, [](void* /*state*/) { return 0; },
        [](void* /*state*/, int /*is_done*/) { return 0; }, nullptr, &request);
    completer = std::thread([request] {
      pause_past_a_proof();
      MPI_Grequest_complete(request);
    });
  }
  wait_for_either(request, [] {});
  if (completer.joinable()) completer.join();
}

void on_errors(MPI_Comm_errhandler_function* function) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(function, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
}

void broadcast_from(int root) { MPI_Bcast(&root, 1, MPI_INT, root, MPI_COMM_WORLD); }

// NOLINTBEGIN(cert-dcl50-cpp,cert-err52-cpp): these are the ways in which real handlers leave.
void throw_error(MPI_Comm* /*where*/, int* /*code*/, ...) { throw std::runtime_error("refused"); }

std::jmp_buf recovery;
void jump_back(MPI_Comm* /*where*/, int* /*code*/, ...) { std::longjmp(recovery, 1); }

void handler_jumps() {
  start_mpi();
  on_errors(jump_back);
  if (rank == 1) {
    if (setjmp(recovery) == 0) receive_from(0);
    pause_past_a_proof();
    send_to(0);
  } else if (rank == 0) {
    const std::array<int, 4> too_long{};
    MPI_Send(too_long.data(), too_long.size(), MPI_INT, 1, 0, MPI_COMM_WORLD);
    receive_from(1);
  }
}
// NOLINTEND(cert-dcl50-cpp,cert-err52-cpp)

void handler_throws() {
  start_mpi();
  on_errors(throw_error);
  try {
    broadcast_from(rank == 1 ? 99 : 0);
  } catch (const std::runtime_error&) {
    pause_past_a_proof();
    broadcast_from(0);
  }
  sum_of_all();
}

void unlike_sides() {
  start_mpi();
  MPI_Comm side = MPI_COMM_NULL;
  MPI_Comm both = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &side);
  MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, rank == 2 ? 0 : 2, 0, &both);
  std::array<int, 4> indices{};
  std::array<double, 3> weights{};
  if (rank == 2) {
    pause_past_a_proof();
    MPI_Allgather(weights.data(), 3, MPI_DOUBLE, indices.data(), 2, MPI_INT, both);
    MPI_Reduce(indices.data(), weights.data(), 1, MPI_INT, MPI_SUM, 0, both);
  } else {
    MPI_Allgather(indices.data(), 2, MPI_INT, weights.data(), 3, MPI_DOUBLE, both);
    MPI_Reduce(weights.data(), indices.data(), 1, MPI_INT, rank == 0 ? MPI_SUM : MPI_MAX,
               rank == 0 ? MPI_ROOT : MPI_PROC_NULL, both);
  }
  fill_the_ring();
}

// Rank 0 closes a library at once, and the others leave that to a slow callback.
void close_by_callback(MPI_Comm holder) {
  const auto close_slowly = [](MPI_Comm /*holder*/, int /*key*/, void* /*value*/, void* /*state*/) {
    pause_past_a_proof();
    return MPI_Barrier(MPI_COMM_WORLD);  // A tail call, which seems to come from MPI itself.
  };
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, close_slowly, &key, nullptr);
  rank == 0 ? MPI_Barrier(MPI_COMM_WORLD) : MPI_Comm_set_attr(holder, key, nullptr);
}

void callback_of_finalize() {
  start_mpi();
  close_by_callback(MPI_COMM_SELF);
}

void callback_of_free() {
  start_mpi();
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_SELF, &copy);
  close_by_callback(copy);
  MPI_Comm_free(&copy);
}

void polls_a_worker_that_has_left() {
  start_mpi();
  if (rank != 0) return;
  int value = 0;
  MPI_Request request = post_receive_from(1, value);
  for (int turn = 0, is_done = 0; turn < 450; ++turn, usleep(10'000))
    MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
  MPI_Cancel(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

void becomes_another_program() {
  start_mpi();
  MPI_Finalize();
  execlp("/no/such/program", "program", nullptr);
  if (rank == 0)
    execle("/bin/sh", "sh", "-c", "exit $STATUS", nullptr,
           std::array<const char*, 2>{"STATUS=0"}.data());
  sleep(1);
}

void many_freed_communicators() {
  start_mpi();
  for (int turn = 0; turn < 1100; ++turn) {
    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm_split(turn < 9 ? MPI_COMM_WORLD : MPI_COMM_SELF, rank == turn % 3 ? 1 : 0, -rank,
                   &half);
    sum_of_all(1, half);
    MPI_Comm_free(&half);
  }
}

// Rank 2 wakes a thread of rank 0 through shared memory, and that thread ends the cycle.
void woken_by_another_process() {
  start_mpi(MPI_THREAD_MULTIPLE);
  sem_t* bell = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Aint size = rank == 0 ? sizeof(sem_t) : 0;
  int unit = 1;
  MPI_Win_allocate_shared(size, unit, MPI_INFO_NULL, MPI_COMM_WORLD, &bell, &window);
  MPI_Win_shared_query(window, 0, &size, &unit, &bell);
  if (rank == 0) sem_init(bell, 1, 0);
  sum_of_all();
  if (rank == 0) {
    const std::jthread helper([&] {
      sem_wait(bell);
      send_to(1);
    });
    receive_from(1);
  } else if (rank == 1) {
    receive_from(0);
    send_to(0);
  } else {
    pause_past_a_proof();
    sem_post(bell);
  }
  MPI_Win_free(&window);
}

}  // namespace

int main(int /*count*/, char** words) {
  return run_case(
      {CASE(old_request), CASE(unrecorded_request), CASE(handler_jumps), CASE(handler_throws),
       CASE(unlike_sides), CASE(callback_of_finalize), CASE(callback_of_free),
       CASE(polls_a_worker_that_has_left), CASE(becomes_another_program),
       CASE(many_freed_communicators), CASE(woken_by_another_process)},
      words[1]);
}
