// A correct job of three ranks that uses files, windows, derived types and all that MPI 4 added.
// Each case checks its own results.
#include <array>
#include <cstddef>
#include <string_view>
#include <utility>

#include "named_cases.h"

#if MPI_VERSION < 4
#include <mpi-ext.h>
#define PERSISTENT(name) MPIX_##name##_init
#else
#define PERSISTENT(name) MPI_##name##_init
#endif

#define CHECK(condition) check(condition, #condition, __LINE__)

namespace {

constexpr int kRanks = 3;
using Ints = std::array<int, kRanks>;

void check(bool holds, const char* condition, int line) {
  if (holds) return;
  std::fprintf(stderr, "rank %d, line %d: not true: %s\n", rank, line, condition);
  std::exit(1);
}

int left() { return (rank + kRanks - 1) % kRanks; }
int right() { return (rank + 1) % kRanks; }
void wait_for(MPI_Request& request) { MPI_Wait(&request, MPI_STATUS_IGNORE); }

MPI_Group group_of(int member) {
  MPI_Group world = MPI_GROUP_NULL;
  MPI_Group one = MPI_GROUP_NULL;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  MPI_Group_incl(world, 1, &member, &one);
  MPI_Group_free(&world);
  return one;
}

void files() {
  MPI_File file = MPI_FILE_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Status status;
  int value = rank + 1;
  CHECK(MPI_File_open(MPI_COMM_WORLD, "absent", MPI_MODE_RDONLY, MPI_INFO_NULL, &file) != 0);
  MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
  MPI_File_set_size(file, 256);
  MPI_File_preallocate(file, 256);
  MPI_File_set_atomicity(file, 0);
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  MPI_File_set_info(file, info);
  MPI_Info_free(&info);
  MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
  MPI_File_write_ordered(file, &value, 1, MPI_INT, &status);
  MPI_File_write_ordered_begin(file, &value, 1, MPI_INT);
  MPI_File_write_ordered_end(file, &value, &status);
  MPI_File_write_shared(file, &value, 1, MPI_INT, &status);
  MPI_File_seek(file, 16 + 4 * rank, MPI_SEEK_SET);
  MPI_File_write(file, &value, 1, MPI_INT, &status);
  MPI_File_write_all(file, &value, 1, MPI_INT, &status);
  MPI_File_write_all_begin(file, &value, 1, MPI_INT);
  MPI_File_write_all_end(file, &value, &status);
  MPI_File_iwrite_all(file, &value, 1, MPI_INT, &request);
  wait_for(request);
  MPI_File_write_at(file, 32 + rank, &value, 1, MPI_INT, &status);
  MPI_File_iwrite_at(file, 36 + rank, &value, 1, MPI_INT, &request);
  wait_for(request);
  MPI_File_write_at_all(file, 40 + rank, rank == 1 ? nullptr : &value, rank == 1 ? 0 : 1, MPI_INT,
                        &status);
  MPI_File_write_at_all_begin(file, 44 + rank, &value, 1, MPI_INT);
  MPI_File_write_at_all_end(file, &value, &status);
  MPI_File_sync(file);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_File_sync(file);

  const auto has_read = [&](int writer) { return std::exchange(value, 0) == writer + 1; };
  MPI_File_seek_shared(file, 0, MPI_SEEK_SET);
  MPI_File_read_ordered(file, &value, 1, MPI_INT, &status);
  CHECK(has_read(rank));
  MPI_File_seek(file, 16 + 4 * left(), MPI_SEEK_SET);
  MPI_File_read(file, &value, 1, MPI_INT, &status);
  CHECK(has_read(left()));
  MPI_File_read_all(file, &value, 1, MPI_INT, &status);
  CHECK(has_read(left()));
  MPI_File_read_at(file, 36 + left(), &value, 1, MPI_INT, &status);
  CHECK(has_read(left()));
  MPI_File_read_at_all_begin(file, 44 + left(), &value, 1, MPI_INT);
  MPI_File_read_at_all_end(file, &value, &status);
  CHECK(has_read(left()));
  MPI_File_iread_at_all(file, 32 + left(), &value, 1, MPI_INT, &request);
  wait_for(request);
  CHECK(has_read(left()));
  MPI_File_close(&file);
}

void active_target(MPI_Win window, const int* cells) {
  MPI_Win_fence(0, window);
  MPI_Put(&rank, 1, MPI_INT, right(), 0, 1, MPI_INT, window);
  MPI_Put(&rank, 1, MPI_INT, MPI_PROC_NULL, 99, 1, MPI_INT, window);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  CHECK(cells[0] == left());

  MPI_Group origin = group_of(left());
  MPI_Group target = group_of(right());
  for (const bool polls : {false, true}) {
    MPI_Win_post(origin, 0, window);
    MPI_Win_start(target, 0, window);
    MPI_Accumulate(&rank, 1, MPI_INT, right(), 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_complete(window);
    for (int is_done = 0; polls && is_done == 0;) MPI_Win_test(window, &is_done);
    if (!polls) MPI_Win_wait(window);
  }
  CHECK(cells[0] == 3 * left());
  MPI_Group_free(&origin);
  MPI_Group_free(&target);
}

void passive_target(MPI_Win window) {
  const int one = 1;
  int seen = 0;
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
  MPI_Fetch_and_op(&one, &seen, MPI_INT, 0, 1, MPI_SUM, window);
  MPI_Win_flush(0, window);
  MPI_Win_flush_local(0, window);
  MPI_Win_unlock(0, window);
  MPI_Barrier(MPI_COMM_WORLD);

  MPI_Win_lock_all(0, window);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Rget(&seen, 1, MPI_INT, 0, 1, 1, MPI_INT, window, &request);
  wait_for(request);
  CHECK(std::exchange(seen, 0) == kRanks);
  MPI_Get_accumulate(nullptr, 0, MPI_INT, &seen, 1, MPI_INT, 0, 1, 1, MPI_INT, MPI_NO_OP, window);
  MPI_Win_flush_local_all(window);
  CHECK(std::exchange(seen, 0) == kRanks);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Get(&seen, 1, MPI_INT, 0, 1, 1, MPI_INT, window);
  MPI_Win_flush_all(window);
  CHECK(seen == kRanks);
  MPI_Win_unlock_all(window);
}

void windows() {
  int* cells = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  // MPICH 4.0 misplaces accesses to a window whose size is no multiple of 16.
  MPI_Win_allocate(4 * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &cells, &window);
  cells[0] = cells[1] = 0;
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Win_get_errhandler(window, &handler);
  CHECK(handler == MPI_ERRORS_ARE_FATAL);
  MPI_Errhandler_free(&handler);
  active_target(window, cells);
  passive_target(window);
  MPI_Win_free(&window);
}

// The starts of two persistent collectives need not keep one order.
void persistent_collectives() {
  int sum = 0;
  Ints all{};
  std::array<MPI_Request, 2> requests{};
  PERSISTENT(Allreduce)
  (&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, requests.data());
  PERSISTENT(Allgather)
  (&rank, 1, MPI_INT, all.data(), 1, MPI_INT, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
  for (int step = 0; step < 2; ++step) {
    MPI_Start(&requests.at(rank % 2));
    MPI_Start(&requests.at(1 - rank % 2));
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    CHECK(sum == 3 && all[2] == 2);
  }
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

struct Particle {
  double mass;
  int id;
};

// So many particles in a row, each named by itself.
MPI_Datatype particles(int count) {
  const std::array lengths{1, 1, 1, 1};
  const std::array<MPI_Aint, 4> offsets{0, offsetof(Particle, id), sizeof(Particle),
                                        sizeof(Particle) + offsetof(Particle, id)};
  const std::array types{MPI_DOUBLE, MPI_INT, MPI_DOUBLE, MPI_INT};
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_struct(2 * count, lengths.data(), offsets.data(), types.data(), &type);
  MPI_Type_commit(&type);
  return type;
}

// The types differ, and their sequences of elements agree as far as each message goes.
void equal_signatures() {
  std::array<Particle, 2> data{{{1.5, 7}, {2.5, rank}}};
  std::array<MPI_Datatype, kRanks> types{particles(1), particles(2), MPI_DATATYPE_NULL};
  MPI_Type_contiguous(2, types[0], &types[2]);
  MPI_Type_commit(&types[2]);
  MPI_Bcast(data.data(), rank == 0 ? 2 : 1, types.at(rank), 1, MPI_COMM_WORLD);
  CHECK(data[1].id == 1);
  if (rank == 0) {
    MPI_Send(data.data(), 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
    MPI_Send(data.data(), 1, types[0], 2, 0, MPI_COMM_WORLD);
  } else {
    MPI_Recv(data.data(), 1, types.at(rank), 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  for (MPI_Datatype& type : types) MPI_Type_free(&type);

  // Each may get the handle of the one before.
  for (MPI_Datatype element : {MPI_INT, MPI_FLOAT}) {
    MPI_Datatype pair = MPI_DATATYPE_NULL;
    MPI_Type_contiguous(2, element, &pair);
    MPI_Type_commit(&pair);
    std::array<int, 4> words{};
    MPI_Sendrecv(words.data(), 1, pair, right(), 1, &words[2], 2, element, left(), 1,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&pair);
  }
}

// None of these is left over, and no send needs a buffer.
void unusual_ends_of_requests() {
  int value = 0;
  MPI_Request request = post_receive_from(left(), value, 7);
  MPI_Cancel(&request);
  wait_for(request);
  request = post_receive_from(left(), value, 8);
  MPI_Request send = MPI_REQUEST_NULL;
  MPI_Isend(&rank, 1, MPI_INT, right(), 8, MPI_COMM_WORLD, &send);
  MPI_Request_free(&send);
  for (int is_done = 0; is_done == 0;) MPI_Request_get_status(request, &is_done, MPI_STATUS_IGNORE);
  MPI_Request_free(&request);
  CHECK(value == left());
}

#if MPI_VERSION >= 4
void exchanges() {
  int value = -1;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Isendrecv(&rank, 1, MPI_INT, right(), 2, &value, 1, MPI_INT, left(), 2, MPI_COMM_WORLD,
                &request);
  wait_for(request);
  MPI_Isendrecv_replace(&value, 1, MPI_INT, left(), 3, right(), 3, MPI_COMM_WORLD, &request);
  wait_for(request);
  CHECK(value == rank);

  MPI_Datatype large = MPI_DATATYPE_NULL;
  const std::array<MPI_Count, 2> lengths{1, 1};
  const std::array<MPI_Count, 2> offsets{0, offsetof(Particle, id)};
  const std::array types{MPI_DOUBLE, MPI_INT};
  MPI_Type_create_struct_c(2, lengths.data(), offsets.data(), types.data(), &large);
  MPI_Type_commit(&large);
  MPI_Datatype small = particles(1);
  Particle particle{1.5, rank};
  MPI_Bcast(&particle, 1, rank == 0 ? large : small, 0, MPI_COMM_WORLD);
  CHECK(particle.id == 0);
  MPI_Type_free(&large);
  MPI_Type_free(&small);
}

void partitions() {
  const std::array<int, 4> in{rank, 1, 2, 3};
  std::array<int, 4> out{};
  std::array<MPI_Request, 2> requests{};
  MPI_Psend_init(in.data(), 4, 1, MPI_INT, right(), 4, MPI_COMM_WORLD, MPI_INFO_NULL,
                 requests.data());
  MPI_Precv_init(out.data(), 2, 2, MPI_INT, left(), 4, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
  MPI_Startall(2, requests.data());
  MPI_Pready(0, requests[0]);
  MPI_Pready_range(1, 3, requests[0]);
  MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  CHECK(out[0] == left());
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

void in_a_session() {
  MPI_Session session = MPI_SESSION_NULL;
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
  MPI_Comm_create_from_group(all, "objects", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
  CHECK(sum_of_all(1, comm) == kRanks);
  MPI_Comm_free(&comm);
  MPI_Group_free(&all);
  MPI_Session_finalize(&session);
}
#endif

// The job starts one more process, which runs this function too.
void spawn(const char* program) {
  MPI_Comm other = MPI_COMM_NULL;
  MPI_Comm_get_parent(&other);
  const bool is_child = other != MPI_COMM_NULL;
  std::string name = "spawn";
  std::array<char*, 2> arguments{name.data(), nullptr};
  if (!is_child) {
    MPI_Comm_spawn(program, arguments.data(), 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                   MPI_ERRCODES_IGNORE);
  }
  MPI_Comm both = MPI_COMM_NULL;
  MPI_Intercomm_merge(other, is_child ? 1 : 0, &both);
  CHECK(sum_of_all(1, both) == kRanks + 1);
  int value = 5;
  if (is_child) MPI_Send(&value, 1, MPI_INT, 1, 0, other);
  if (!is_child && rank == 1) MPI_Recv(&value, 1, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
  MPI_Comm_free(&both);
  MPI_Comm_disconnect(&other);
}

}  // namespace

int main(int /*count*/, char** words) {
  const std::string_view part = words[1];
#if MPI_VERSION >= 4
  if (part == "session") {
    in_a_session();
    return 0;
  }
#endif
  start_mpi();
  if (part == "spawn") {
    spawn(words[0]);
    return MPI_Finalize();
  }
  equal_signatures();  // Open MPI 4.1 can spoil a broadcast that follows the calls on files.
  files();
  windows();
  persistent_collectives();
  unusual_ends_of_requests();
#if MPI_VERSION >= 4
  exchanges();
  partitions();
  in_a_session();
  CHECK(sum_of_all() == kRanks);
#endif
  return MPI_Finalize();
}
