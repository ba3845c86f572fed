// An MPI job whose numbers go wrong as its arguments say, which are pairs such as `culprit=2`.
#include <mpi.h>
#include <sys/mman.h>

#include <cmath>
#include <csignal>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

namespace {

std::map<std::string, std::string> options;
int rank = 0;
int size = 0;

int number(const char* name, int otherwise = -1) {
  return options.count(name) != 0 ? std::stoi(options[name]) : otherwise;
}

bool is(const char* name, const char* value) { return options[name] == value; }

template <typename Real>
void reduce(std::vector<Real>& values, MPI_Comm group) {
  MPI_Datatype type = sizeof(Real) == 4 ? MPI_FLOAT : MPI_DOUBLE;
  MPI_Op operation = is("operator", "max") ? MPI_MAX : MPI_SUM;
  const int count = static_cast<int>(values.size());
  const std::vector<Real> input = values;
  if (is("call", "in_place")) {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), count, type, operation, group);  // <- cause
  } else if (is("call", "request")) {
    MPI_Request request = MPI_REQUEST_NULL;
    const Real* from = input.data();
    MPI_Iallreduce(from, values.data(), count, type, operation, group, &request);  // <- cause
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  } else if (is("call", "reduce")) {
    MPI_Reduce(input.data(), values.data(), count, type, operation, 0, group);  // <- cause
    MPI_Bcast(values.data(), count, type, 0, group);
  } else {
    MPI_Allreduce(input.data(), values.data(), count, type, operation, group);  // <- cause
  }
}

// Each step sums within a pair of ranks, if there are pairs, and then across the pairs.
template <typename Real>
void solve() {
  MPI_Comm pair = MPI_COMM_NULL;
  MPI_Comm across = MPI_COMM_WORLD;
  if (is("pairs", "1")) {
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &pair);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &across);
  }
  const Real bad = is("bad", "infinity") ? INFINITY : NAN;
  Real state = 1;
  for (int step = 0; step < number("steps", 20); ++step) {
    std::vector<Real> values(number("count", 1), state + Real(0.1) * Real(rank));
    const bool is_culprit = rank == number("culprit") || is("culprit_is", "all");
    if (step == number("step") && is_culprit) {
      if (number("place") < 0) values.assign(values.size(), bad);
      if (number("place") >= 0) values[number("place")] = bad;
    }
    const bool is_passing = step == number("passing_step") && rank == number("passing_rank");
    if (is_passing) values.assign(values.size(), bad);
    if (pair != MPI_COMM_NULL) reduce(values, pair);
    reduce(values, across);
    Real mean = 0;
    for (const Real value : values) mean += value / Real(values.size() * size);
    if (step == number("passing_step") || is("end", "recovers")) continue;
    if (!std::isfinite(mean) && is("end", "aborts")) MPI_Abort(MPI_COMM_WORLD, 3);
    if (!std::isfinite(mean)) state = mean;
    if (step == number("crash_step") && rank == 0)
      *static_cast<volatile int*>(nullptr) = 1;  // NOLINT
  }
}

// One rank's result is changed between the real call and its end, as a faulty link would do.
void corrupt() {
  for (int step = 0; step < number("steps", 20); ++step) {
    std::vector<int> values(64, step);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ibcast(values.data(), 64, MPI_INT, 0, MPI_COMM_WORLD, &request);  // <- corrupt
    for (int has_ended = 0; has_ended == 0;)
      MPI_Request_get_status(request, &has_ended, MPI_STATUS_IGNORE);
    if (step == number("step") && rank == number("culprit")) values[17] ^= 4;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
}

void keep_first(void* /*input*/, void* /*output*/, int* /*count*/, MPI_Datatype* /*type*/) {}

// What no check may trip over.
void stay_legal() {
  MPI_Op own = MPI_OP_NULL;
  MPI_Op_create(keep_first, 1, &own);
  MPI_Datatype every_other = MPI_DATATYPE_NULL;
  MPI_Type_vector(2, 1, 2, MPI_DOUBLE, &every_other);
  MPI_Type_commit(&every_other);
  for (int step = 0; step < 80; ++step) {
    double ignored = rank == 1 ? NAN : 1;
    MPI_Allreduce(MPI_IN_PLACE, &ignored, 1, MPI_DOUBLE, own, MPI_COMM_WORLD);
    double least = rank == 1 ? INFINITY : rank == 2 ? -0.0 : 0.0;
    MPI_Allreduce(MPI_IN_PLACE, &least, 1, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD);
    double not_yet_known = NAN;
    MPI_Allreduce(MPI_IN_PLACE, &not_yet_known, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    std::vector<double> with_gaps{1, static_cast<double>(rank), 2};
    MPI_Bcast(with_gaps.data(), 1, every_other, 0, MPI_COMM_WORLD);
    long double padded = 1.0L / (3 + rank);
    MPI_Allreduce(MPI_IN_PLACE, &padded, 1, MPI_LONG_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    std::vector<float> rounded(step * step + 1, 1.0F / static_cast<float>(3 + rank + step));
    MPI_Allreduce(MPI_IN_PLACE, rounded.data(), static_cast<int>(rounded.size()), MPI_FLOAT,
                  MPI_SUM, MPI_COMM_WORLD);
    std::vector<float> gathered(size, static_cast<float>(rank));
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, gathered.data(), 1, MPI_FLOAT,
                  MPI_COMM_WORLD);
  }
  MPI_Type_free(&every_other);
  MPI_Op_free(&own);
}

// MPI refuses the call for its operator, and so never reads what the host cannot.
void pass_unreadable_memory() {
  void* memory = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  float result = 0;
  const int code = MPI_Allreduce(memory, &result, 1, MPI_FLOAT, MPI_BXOR, MPI_COMM_WORLD);
  sigset_t blocked;
  sigprocmask(SIG_BLOCK, nullptr, &blocked);
  std::printf("refused %d, blocked %d\n", code != MPI_SUCCESS ? 1 : 0,
              sigismember(&blocked, SIGSEGV));
  MPI_Barrier(MPI_COMM_WORLD);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  for (int index = 1; index < argc; ++index) {
    const std::string pair = argv[index];
    options[pair.substr(0, pair.find('='))] = pair.substr(pair.find('=') + 1);
  }
  if (is("job", "corrupt")) {
    corrupt();
  } else if (is("job", "legal")) {
    stay_legal();
  } else if (is("job", "unreadable")) {
    pass_unreadable_memory();
  } else if (is("type", "float")) {
    solve<float>();
  } else {
    solve<double>();
  }
  MPI_Finalize();
}
