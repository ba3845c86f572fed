// Jobs of three ranks with a fault, and with something that seems to excuse it or point elsewhere.
#include <unistd.h>

#include <array>
#include <csetjmp>
#include <csignal>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "named_cases.h"

namespace {

int* volatile nowhere = nullptr;

void work_after_signal(int number, bool is_for_this_rank) {
  start_mpi();
  signal(number, [](int /*number*/) {});
  if (is_for_this_rank || rank == 0) {
    const std::string command = "kill -" + std::to_string(number) + " " + std::to_string(getpid());
    if (std::system(command.c_str()) != 0) std::abort();  // NOLINT(cert-env33-c)
  }
  for (int step = 0; step < 10; ++step) sum_of_all();
}

void crash_after_one_survived() {
  work_after_signal(SIGTERM, false);
  if (rank == 1) *nowhere = 1;  // <- crash_after_one_survived
  sum_of_all();
}

void exit_after_all_survived() {
  work_after_signal(SIGHUP, true);
  if (rank == 1) {
    usleep(200'000);
    std::exit(3);  // <- exit_after_all_survived
  }
  sum_of_all();
}

void kill_after_all_survived() {
  work_after_signal(SIGHUP, true);
  if (rank == 1) raise(SIGKILL);
  sum_of_all();
}

void all_leave_after_their_step() {
  work_after_signal(SIGTERM, true);
  MPI_Finalize();
  std::exit(1);
}

bool is_asked_again = false;

// As when the launcher answers another rank's exit. This runs after the handlers of exit.
[[gnu::destructor]] void ask_again() {
  if (is_asked_again) raise(SIGTERM);
}

void one_is_asked_again_as_it_leaves() {
  work_after_signal(SIGTERM, true);
  MPI_Finalize();
  is_asked_again = rank == 0;
  std::exit(1);
}

void crash_after_handled_fault() {
  static sigjmp_buf recovery;
  start_mpi();
  std::array<char, 64 << 10> second_stack{};
  const stack_t stack{second_stack.data(), 0, second_stack.size()};
  struct sigaction action {};
  action.sa_handler = [](int /*number*/) { siglongjmp(recovery, 1); };
  action.sa_flags = SA_ONSTACK;
  if (rank == 2) {
    sigaltstack(&stack, nullptr);
    sigaction(SIGSEGV, &action, nullptr);
    if (sigsetjmp(recovery, 1) == 0) *nowhere = 1;
  }
  MPI_Finalize();
  if (rank != 1) std::exit(0);
  usleep(300'000);
  std::abort();  // <- crash_after_handled_fault
}

// Rank 0 waits for rank 1, which does this about a message from rank 2, which is stuck.
void wait_through(void (*ask)(MPI_Request& request, int& is_there)) {
  start_mpi();
  if (rank == 2) sleep(100);  // <- is_stuck
  if (rank == 0) receive_from(1);
  int value = 0;
  MPI_Request request = post_receive_from(2, value, 1);
  for (int is_there = 0; is_there == 0; usleep(1000)) ask(request, is_there);
}

void probes_for_stuck_rank() {
  wait_through([](MPI_Request& /*request*/, int& is_there) {
    MPI_Iprobe(2, 0, MPI_COMM_WORLD, &is_there, MPI_STATUS_IGNORE);
  });
}

void asks_for_status() {
  wait_through([](MPI_Request& request, int& is_there) {
    MPI_Request_get_status(request, &is_there, MPI_STATUS_IGNORE);
  });
}

void stuck_after_one_test() {
  wait_through([](MPI_Request& request, int& is_there) {
    MPI_Test(&request, &is_there, MPI_STATUS_IGNORE);
    is_there = static_cast<int>(sleep(100));  // <- stuck_after_one_test
  });
}

void deadlock_beside_idle_thread() {
  start_mpi(MPI_THREAD_MULTIPLE);
  std::mutex work;
  const std::scoped_lock none_yet(work);
  std::thread([&] { work.lock(); }).detach();
  receive_from((rank + 1) % 3);
}

void deadlock_beside_future_and_join() {
  start_mpi(MPI_THREAD_MULTIPLE);
  sum_of_all();
  std::promise<void> stop;
  std::thread([&] { stop.get_future().wait(); }).detach();
  std::thread([] { receive_from((rank + 1) % 3); }).join();
}

void two_faults() {
  start_mpi();
  sum_of_all();
  usleep(100'000 + rank * 30'000);
  if (rank == 1) *nowhere = 1;  // <- two_faults
  if (rank == 2) raise(SIGKILL);
  sum_of_all();
}

void bad_read() {
  start_mpi();
  const std::vector<int> cells(8);
  sum_of_all(cells.data()[7 + rank % 2]);  // <- bad_read
}

void overflow() {
  start_mpi();
  sum_of_all(INT32_MAX - 1 + rank % 2 * 2);  // <- overflow
}

void refused_and_skipped() {
  start_mpi();
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  int value = 0;
  MPI_Bcast(&value, rank == 2 ? -1 : 1, MPI_INT, 0, MPI_COMM_WORLD);
}

void truncated_and_ignored() {
  start_mpi();
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  std::array<int, 2> values{};
  MPI_Bcast(values.data(), rank == 2 ? 1 : 2, MPI_INT, 0, MPI_COMM_WORLD);
  sum_of_all();
}

void old_type_mismatch() {
  start_mpi();
  int value = 0;
  MPI_Bcast(&value, 1, rank == 1 ? MPI_FLOAT : MPI_INT, 0, MPI_COMM_WORLD);
  if (rank == 1) fill_the_ring();
}

void mismatch_on_forgotten_communicator() {
  start_mpi();
  for (int turn = 0; turn < 1100; ++turn) {
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Comm_dup(turn == 0 ? MPI_COMM_WORLD : MPI_COMM_SELF, &copy);
    int value = 0;
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, rank == 1 ? MPI_MAX : MPI_SUM, copy);
    MPI_Comm_free(&copy);
  }
}

void fatal_error_on_a_part() {
  start_mpi();
  MPI_Comm part = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &part);
  int value = 0;
  if (rank == 1) MPI_Bcast(&value, -1, MPI_INT, 0, part);  // <- fatal_error_on_a_part
  sum_of_all();
}

void none_finalizes() {
  start_mpi();
  sum_of_all();
  std::exit(0);
}

void work_in_steps(int microseconds) {
  start_mpi();
  for (int step = 0; step < 25; ++step) {
    usleep(rank == 1 ? 70'000 : microseconds);
    sum_of_all();
  }
}

void some_imbalance() { work_in_steps(22'000); }
void gross_imbalance() { work_in_steps(0); }

}  // namespace

int main(int /*count*/, char** words) {
  return run_case({CASE(crash_after_one_survived),
                   CASE(exit_after_all_survived),
                   CASE(kill_after_all_survived),
                   CASE(all_leave_after_their_step),
                   CASE(one_is_asked_again_as_it_leaves),
                   CASE(crash_after_handled_fault),
                   CASE(probes_for_stuck_rank),
                   CASE(asks_for_status),
                   CASE(stuck_after_one_test),
                   CASE(deadlock_beside_idle_thread),
                   CASE(deadlock_beside_future_and_join),
                   CASE(two_faults),
                   CASE(bad_read),
                   CASE(overflow),
                   CASE(refused_and_skipped),
                   CASE(truncated_and_ignored),
                   CASE(old_type_mismatch),
                   CASE(mismatch_on_forgotten_communicator),
                   CASE(fatal_error_on_a_part),
                   CASE(none_finalizes),
                   CASE(some_imbalance),
                   CASE(gross_imbalance)},
                  words[1]);
}
