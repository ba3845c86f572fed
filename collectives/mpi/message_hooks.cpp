// Point-to-point calls.
#include "collectives/mpi/hook.h"
#include "collectives/mpi/probing.h"

namespace ranktrace::collectives::mpi {
namespace {

Description sending(const Communicator& on, const Side& side, int peer, int tag) {
  Description description(Kind::send, on);
  description.peer(peer, tag).send(side);
  return description;
}

Description receiving(const Communicator& on, const Side& side, int peer, int tag) {
  Description description(Kind::receive, on);
  description.peer(peer, tag).receive(side);
  return description;
}

void begin_exchange(Call& call, Handle comm, const Side& in, int destination, int in_tag,
                    const Side& out, int source, int out_tag) {
  if (!call.is_traced()) return;
  const Communicator on = find_communicator(comm);
  call.begin(sending(on, in, destination, in_tag));
  call.begin(receiving(on, out, source, out_tag));
}

int prepare(const Call& call, int result, decltype(sending) describe, Handle comm, const Side& side,
            int peer, int tag, const void* request) {
  if (!call.is_traced() || result != kSuccess) return result;
  return prepared(result, describe(find_communicator(comm), side, peer, tag), request);
}

int note_probe(Call& call, int result, const int* found, Handle comm, int source, int tag) {
  if (!call.is_traced() || result != kSuccess) return result;
  if (*found == 0) {
    note_vain_probe(call.origin(), {abi().clean(comm), source, tag});
  } else {
    end_probing();
  }
  return result;
}

// A matching probe takes its message, so it is the receive; MPI_Mrecv only copies the data.
int note_match(Call& call, int result, const int* found, Handle comm, int source, int tag) {
  if (!call.is_traced() || result != kSuccess || *found == 0)
    return note_probe(call, result, found, comm, source, tag);
  call.begin(Description(Kind::receive, find_communicator(comm)).peer(source, tag));
  return call.finish(result);
}

}  // namespace

// clang-format off
#define RANKTRACE_MPI_SEND(blocking, non_blocking)                                                 \
  RANKTRACE_MPI_OPERATION(blocking, non_blocking,                                                  \
      (const void* in, Count count, Handle type, int peer, int tag, Handle comm),                  \
      (in, count, type, peer, tag, comm),                                                          \
      sending(on, {in, count, type}, peer, tag))                                                   \
  RANKTRACE_MPI_COUNTED(blocking##_init,                                                           \
      (const void* in, Count count, Handle type, int peer, int tag, Handle comm, void* request),   \
      prepare(call, next(in, count, type, peer, tag, comm, request), sending, comm,                \
              {in, count, type}, peer, tag, request))

RANKTRACE_MPI_SEND(Send, Isend)
RANKTRACE_MPI_SEND(Bsend, Ibsend)
RANKTRACE_MPI_SEND(Ssend, Issend)
RANKTRACE_MPI_SEND(Rsend, Irsend)

RANKTRACE_MPI_COUNTED(Recv,
    (void* out, Count count, Handle type, int peer, int tag, Handle comm, void* status),
    traced(call, next, Blocking{}, comm,
           RANKTRACE_DESCRIBE(receiving(on, {out, count, type}, peer, tag)),
           out, count, type, peer, tag, comm, status))

RANKTRACE_MPI_COUNTED(Irecv,
    (void* out, Count count, Handle type, int peer, int tag, Handle comm, void* request),
    traced(call, next, NonBlocking{request}, comm,
           RANKTRACE_DESCRIBE(receiving(on, {out, count, type}, peer, tag)),
           out, count, type, peer, tag, comm, request))

RANKTRACE_MPI_COUNTED(Recv_init,
    (void* out, Count count, Handle type, int peer, int tag, Handle comm, void* request),
    prepare(call, next(out, count, type, peer, tag, comm, request), receiving, comm,
            {out, count, type}, peer, tag, request))

RANKTRACE_MPI_COUNTED(Sendrecv,
    (const void* in, Count in_count, Handle in_type, int destination, int in_tag, void* out,
     Count out_count, Handle out_type, int source, int out_tag, Handle comm, void* status),
    begin_exchange(call, comm, {in, in_count, in_type}, destination, in_tag,
                   {out, out_count, out_type}, source, out_tag),
    call.finish(next(in, in_count, in_type, destination, in_tag, out, out_count,
                     out_type, source, out_tag, comm, status)))

RANKTRACE_MPI_COUNTED(Sendrecv_replace,
    (void* data, Count count, Handle type, int destination, int in_tag, int source, int out_tag,
     Handle comm, void* status),
    begin_exchange(call, comm, {data, count, type}, destination, in_tag, {data, count, type},
                   source, out_tag),
    call.finish(next(data, count, type, destination, in_tag, source, out_tag, comm, status)))

RANKTRACE_MPI(Probe, (int peer, int tag, Handle comm, void* status),
    traced(call, next, Blocking{}, comm,
           RANKTRACE_DESCRIBE(Description(Kind::probe, on).peer(peer, tag)),
           peer, tag, comm, status))

RANKTRACE_MPI(Mprobe, (int peer, int tag, Handle comm, void* message, void* status),
    traced(call, next, Blocking{}, comm,
           RANKTRACE_DESCRIBE(Description(Kind::receive, on).peer(peer, tag)),
           peer, tag, comm, message, status))

RANKTRACE_MPI(Iprobe, (int peer, int tag, Handle comm, int* found, void* status),
    note_probe(call, next(peer, tag, comm, found, status), found, comm, peer, tag))

RANKTRACE_MPI(Improbe, (int peer, int tag, Handle comm, int* found, void* message, void* status),
    note_match(call, next(peer, tag, comm, found, message, status), found, comm, peer, tag))
// clang-format on

}  // namespace ranktrace::collectives::mpi
