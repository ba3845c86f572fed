// What the jobs that hold several cases share. A case is a function, chosen by its name.
#pragma once

#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

inline int rank = 0;

using Cases = std::map<std::string, void (*)()>;

#define CASE(name) \
  { #name, name }

inline void start_mpi(int level = MPI_THREAD_FUNNELED) {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, level, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
}

inline int sum_of_all(int value = 1, MPI_Comm communicator = MPI_COMM_WORLD) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, communicator);
  return value;
}

inline void send_to(int peer) { MPI_Send(&rank, 1, MPI_INT, peer, 0, MPI_COMM_WORLD); }

inline void receive_from(int peer) {
  int value = 0;
  MPI_Recv(&value, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

inline MPI_Request post_receive_from(int peer, int& value, int tag = 0) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(&value, 1, MPI_INT, peer, tag, MPI_COMM_WORLD, &request);
  return request;
}

// More operations than a record's ring holds.
inline void fill_the_ring() {
  for (int step = 0; step < 5000; ++step) sum_of_all(1, MPI_COMM_SELF);
}

// A case may finalize by itself.
inline int run_case(const Cases& cases, const char* name) {
  cases.at(name)();
  int is_finalized = 0;
  MPI_Finalized(&is_finalized);
  return is_finalized != 0 ? 0 : MPI_Finalize();
}
