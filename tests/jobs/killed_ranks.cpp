// Starts MPI ranks one after another, sends each SIGKILL at a random instant, and checks its record
// against what the rank had done by then. Arguments: the seed and the number of ranks.
#include <mpi.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <random>
#include <set>
#include <stdexcept>

#include "analysis/load/records/reader.h"
#include "record/live/writer.h"

namespace {

namespace fs = std::filesystem;
namespace analysis = ranktrace::analysis;
namespace record = ranktrace::record;

constexpr uint64_t kLongestBroadcast = 61;

// In memory that a rank shares with its parent.
struct Progress {
  std::atomic<uint64_t> returned_calls;  // MPI_Init is the first.
  std::atomic<uint64_t> caught_throws;
};

// What the rank does as its operation with this number.
record::OperationKind kind_of(uint64_t number) {
  if (number == 1) return record::OperationKind::init;
  if (number % 50 == 10) return record::OperationKind::create_group;
  if (number % 50 == 11) return record::OperationKind::free_group;
  return record::OperationKind::broadcast;
}

// Each depth is a new call site, so the rank keeps adding entries to its record.
[[gnu::noinline]] void broadcast(uint64_t number, uint64_t depth) {
  std::array<char, kLongestBroadcast> bytes{};
  if (depth > 0) {
    broadcast(number, depth - 1);
  } else {
    MPI_Bcast(bytes.data(), 1 + number % kLongestBroadcast, MPI_BYTE, 0, MPI_COMM_WORLD);
  }
  asm volatile("");
}

// A timer's SIGKILL lands on any instruction, also where the parent has no core to send one from.
void die_after(long nanoseconds) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  timer_t timer{};
  const itimerspec once{{}, {0, nanoseconds}};
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 ||
      timer_settime(timer, 0, &once, nullptr) != 0) {
    _exit(1);
  }
}

[[noreturn]] void be_rank(Progress& progress, long lifetime) {
  MPI_Init(nullptr, nullptr);
  progress.returned_calls = 1;
  die_after(lifetime);
  MPI_Comm copy = MPI_COMM_NULL;
  for (uint64_t number = 2;; progress.returned_calls = number++) {
    switch (kind_of(number)) {
      case record::OperationKind::create_group: MPI_Comm_dup(MPI_COMM_WORLD, &copy); break;
      case record::OperationKind::free_group: MPI_Comm_free(&copy); break;
      default: broadcast(number, number % 13);
    }
    try {
      if (number % 200 == 20) throw std::runtime_error("try again");
    } catch (const std::runtime_error&) {
      ++progress.caught_throws;
    }
  }
}

void require(bool holds, const std::string& complaint) {
  if (!holds) throw std::runtime_error(complaint);
}

analysis::Record take_only_record() {
  std::vector<fs::path> found;
  const fs::path live = std::getenv("RANKTRACE_LIVE_DIR");
  for (const auto& entry : fs::recursive_directory_iterator(live)) {
    if (entry.path().extension() == ".rec") found.push_back(entry.path());
  }
  require(found.size() == 1, std::to_string(found.size()) + " records");
  analysis::Record read = analysis::read_record(found.front());
  fs::remove_all(live);
  return read;
}

// The call that was under way may be there or not, and may have taken the oldest one's slot.
void check(const analysis::Record& read, const Progress& progress) {
  const uint64_t returned = progress.returned_calls;
  const uint64_t counted = read.operation_count;
  require(counted == returned || counted == returned + 1, "a wrong count of operations");
  const uint64_t oldest = counted - std::min<uint64_t>(counted, record::Capacity().operations) + 1;
  for (uint64_t number = oldest; number <= counted; ++number) {
    const analysis::Operation* operation = read.find_operation(number);
    if (operation == nullptr && number > returned) continue;
    const std::string name = "operation " + std::to_string(number);
    require(operation != nullptr, name + " is lost");
    require(operation->tag.kind == kind_of(number) && operation->site, name + " is torn");
    require(number > returned || operation->state == record::State::completed, name + " is open");
    const auto count = static_cast<int64_t>(1 + number % kLongestBroadcast);
    require(kind_of(number) != record::OperationKind::broadcast ||
                (operation->tag.send.count == count && read.find_group(operation->group)),
            name + " has another's arguments");
  }
  uint64_t throws = 0;
  for (const analysis::ThrowSite& site : read.throws) throws += site.count;
  require(throws - progress.caught_throws <= 1, "a wrong count of throws");
}

}  // namespace

int main(int /*argc*/, char** argv) {
  std::mt19937 random(std::atoi(argv[1]));
  auto& progress = *static_cast<Progress*>(
      mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  std::set<uint64_t> places;
  int inside_calls = 0;
  for (int round = 0; round < std::atoi(argv[2]); ++round) {
    progress.returned_calls = progress.caught_throws = 0;
    // From 8 microseconds to 16 milliseconds: in the first calls, and after the ring has wrapped.
    const long shortest = 8192L << random() % 11;
    const long lifetime = shortest + static_cast<long>(random() % shortest);
    const pid_t rank = fork();
    if (rank == 0) be_rank(progress, lifetime);
    int status = 0;
    waitpid(rank, &status, 0);
    try {
      require(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL, "the rank was not killed");
      const analysis::Record read = take_only_record();
      check(read, progress);
      places.insert(read.operation_count);
      inside_calls += read.operation_count > progress.returned_calls ? 1 : 0;
    } catch (const std::exception& error) {
      std::printf("round %d, after %lu calls: %s\n", round, progress.returned_calls.load(),
                  error.what());
      return 1;
    }
  }
  std::printf("{\"places\": %zu, \"furthest\": %lu, \"inside_calls\": %d}\n", places.size(),
              *places.rbegin(), inside_calls);
}
