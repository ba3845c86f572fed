// The CUDA runtime's calls by which a capture becomes a graph, and a graph runs.
#include "collectives/nccl/graphs.h"
#include "cuda/launches.h"
#include "cuda/modes.h"
#include "cuda/runtime_call.h"

namespace ranktrace::collectives::nccl {
namespace {

using cuda::kSuccess;
using cuda::Purpose;
using cuda::RuntimeCall;
using cuda::Stream;

// To the driver's plain interface, handle 0 is the legacy stream.
Stream for_driver(Stream stream, bool per_thread) {
  return stream == nullptr && per_thread ? reinterpret_cast<Stream>(cuda::kPerThreadStream)
                                         : stream;
}

bool is_on() { return cuda::modes().runtime && plugin::current_session() != nullptr; }

int begun(int result, Stream stream) {
  if (result == kSuccess && is_on()) begin_capture(cuda::capture_on(stream));
  return result;
}

int end(const RuntimeCall& call, Stream stream, void** graph, bool per_thread) {
  const uint32_t capture = is_on() ? cuda::capture_on(for_driver(stream, per_thread)) : 0;
  const int result = call(stream, graph);
  end_capture(capture, result == kSuccess && graph != nullptr ? *graph : nullptr);
  return result;
}

int copied(int result, const void* graph, void* const* copy, bool is_executable) {
  if (result == kSuccess && is_on()) copy_graph(graph, *copy, is_executable);
  return result;
}

// Another thread may be given the same handle as soon as CUDA has freed it.
int destroy(const RuntimeCall& call, void* handle) {
  forget_graph(handle);
  return call(handle);
}

int launch(const RuntimeCall& call, void* executable, Stream stream, bool per_thread) {
  if (!is_on()) return call(executable, stream);
  const Replay replay(executable, for_driver(stream, per_thread), call.caller());
  const int result = call(executable, stream);
  replay.finish(result == kSuccess);
  if (result == kSuccess) {
    cuda::note_launch({record::LaunchKind::graph, cuda::stream_key(stream, per_thread)},
                      call.caller());
  }
  return result;
}

}  // namespace

// clang-format off
#define RANKTRACE_GRAPH_HOOKS(suffix, per_thread)                                                  \
  RANKTRACE_CUDA(cudaStreamBeginCapture##suffix, work, (Stream stream, int mode),                  \
      begun(call(stream, mode), for_driver(stream, per_thread)))                                   \
  RANKTRACE_CUDA(cudaStreamEndCapture##suffix, setup, (Stream stream, void** graph),               \
      end(call, stream, graph, per_thread))                                                        \
  RANKTRACE_CUDA(cudaGraphInstantiateWithParams##suffix, work,                                     \
      (void** made, void* graph, void* parameters),                                                \
      copied(call(made, graph, parameters), graph, made, true))                                    \
  RANKTRACE_CUDA(cudaGraphLaunch##suffix, launch, (void* executable, Stream stream),               \
      launch(call, executable, stream, per_thread))

RANKTRACE_GRAPH_HOOKS(, false)
RANKTRACE_GRAPH_HOOKS(_ptsz, true)
RANKTRACE_CUDA(cudaGraphInstantiateWithFlags, work, (void** made, void* graph, unsigned long long flags),
    copied(call(made, graph, flags), graph, made, true))
RANKTRACE_CUDA(cudaGraphClone, work, (void** made, void* graph),
    copied(call(made, graph), graph, made, false))
RANKTRACE_CUDA(cudaGraphDestroy, cleanup, (void* graph), destroy(call, graph))
RANKTRACE_CUDA(cudaGraphExecDestroy, cleanup, (void* executable), destroy(call, executable))

// Before CUDA 12, these two took more arguments. Passing too many does no harm.
RANKTRACE_CUDA_OF_ANY_VERSION(cudaGraphInstantiate, work, (void** made, void* graph, void* c, void* d, void* e),
    copied(call(made, graph, c, d, e), graph, made, true))
RANKTRACE_CUDA_OF_ANY_VERSION(cudaGraphExecUpdate, probe, (void* executable, void* graph, void* c, void* d),
    copied(call(executable, graph, c, d), graph, &executable, true))
// clang-format on

}  // namespace ranktrace::collectives::nccl
