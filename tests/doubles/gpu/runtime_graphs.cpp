// Test double of libcudart: stream capture and graphs.
#include "runtime.h"

using runtime::in_context;

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return runtime::without_context(DRIVER(cuThreadExchangeStreamCaptureMode),
                                  reinterpret_cast<CUstreamCaptureMode*>(mode));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return in_context(DRIVER(cuStreamIsCapturing), stream,
                    reinterpret_cast<CUstreamCaptureStatus*>(status));
}

#if SIMULATED_RUNTIME_MAJOR >= 13

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** nodes, const cudaGraphEdgeData** edges,
                                     size_t* node_count) {
  return in_context(DRIVER(cuStreamGetCaptureInfo), stream,
                    reinterpret_cast<CUstreamCaptureStatus*>(status),
                    reinterpret_cast<cuuint64_t*>(id), graph, nodes,
                    reinterpret_cast<const CUgraphEdgeData**>(edges), node_count);
}

#else

extern "C" cudaError_t cudaStreamGetCaptureInfo_v2(cudaStream_t stream,
                                                   cudaStreamCaptureStatus* status,
                                                   unsigned long long* id, cudaGraph_t* graph,
                                                   const cudaGraphNode_t** nodes,
                                                   size_t* node_count) {
  return in_context(DRIVER(cuStreamGetCaptureInfo), stream,
                    reinterpret_cast<CUstreamCaptureStatus*>(status),
                    reinterpret_cast<cuuint64_t*>(id), graph, nodes, nullptr, node_count);
}

#endif

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return in_context(DRIVER(cuStreamBeginCapture), stream, static_cast<CUstreamCaptureMode>(mode));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return in_context(DRIVER(cuStreamEndCapture), stream, graph);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  return in_context(DRIVER(cuGraphGetNodes), graph, nodes, count);
}

cudaError_t cudaGraphClone(cudaGraph_t* clone, cudaGraph_t graph) {
  return in_context(DRIVER(cuGraphClone), clone, graph);
}

// CUDA 11 has other parameters after the graph. None of them is read.
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return in_context(DRIVER(cuGraphInstantiateWithFlags), executable, graph, 0);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long flags) {
  return in_context(DRIVER(cuGraphInstantiateWithFlags), executable, graph, flags);
}

cudaError_t cudaGraphInstantiateWithParams(cudaGraphExec_t* executable, cudaGraph_t graph,
                                           cudaGraphInstantiateParams* parameters) {
  return in_context(DRIVER(cuGraphInstantiateWithParams), executable, graph,
                    reinterpret_cast<CUDA_GRAPH_INSTANTIATE_PARAMS*>(parameters));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return in_context(DRIVER(cuGraphLaunch), executable, stream);
}

extern "C" cudaError_t cudaGraphLaunch_ptsz(cudaGraphExec_t executable, cudaStream_t stream) {
  return cudaGraphLaunch(executable, runtime::per_thread(stream));
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return in_context(DRIVER(cuGraphDestroy), graph);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return in_context(DRIVER(cuGraphExecDestroy), executable);
}

cudaError_t cudaUserObjectCreate(cudaUserObject_t* object, void* data, cudaHostFn_t destroy,
                                 unsigned references, unsigned flags) {
  return in_context(DRIVER(cuUserObjectCreate), object, data, destroy, references, flags);
}

cudaError_t cudaUserObjectRelease(cudaUserObject_t object, unsigned references) {
  return in_context(DRIVER(cuUserObjectRelease), object, references);
}

cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object,
                                      unsigned references, unsigned flags) {
  return in_context(DRIVER(cuGraphRetainUserObject), graph, object, references, flags);
}
