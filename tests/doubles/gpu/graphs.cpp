// Test double of libcuda: graphs. A launch runs the steps on one stream, in their order of capture.
#include "core.h"

// NOLINTBEGIN(readability-identifier-naming): cuda.h names these types.
struct CUgraphExec_st {
  std::shared_ptr<const CUgraph_st> graph;
};

struct CUuserObject_st {
  // Graphs and their launches share it. The handle lets go with the caller's last reference.
  std::shared_ptr<void> data;
  unsigned references;
};
// NOLINTEND(readability-identifier-naming)

namespace gpu {
namespace {

CUgraphExec instantiate(CUgraph graph) {
  current_context();
  require(graph, CUDA_ERROR_INVALID_VALUE, "the graph is null");
  return new CUgraphExec_st{std::make_shared<CUgraph_st>(*graph)};
}

void replay(const std::shared_ptr<const CUgraph_st>& graph, CUstream stream) {
  for (const Step& step : graph->steps) step(stream);
  if (!graph->user_objects.empty()) enqueue(stream, [kept_alive = graph](CUcontext) {});
}

void release_references(CUuserObject object, unsigned references) {
  require(references <= object->references, CUDA_ERROR_INVALID_VALUE,
          "the caller has fewer references to the object");
  object->references -= references;
  if (object->references == 0) object->data.reset();
}

}  // namespace
}  // namespace gpu

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return gpu::call(__func__, [&] {
    gpu::require(!nodes, CUDA_ERROR_NOT_SUPPORTED, "a graph's nodes can only be counted");
    *count = graph->steps.size();
  });
}

CUresult cuGraphClone(CUgraph* clone, CUgraph graph) {
  return gpu::call(__func__, [&] {
    gpu::require(graph, CUDA_ERROR_INVALID_VALUE, "the graph is null");
    *clone = new CUgraph_st(*graph);
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long /*flags*/) {
  return gpu::call(__func__, [&] { *executable = gpu::instantiate(graph); });
}

CUresult cuGraphInstantiateWithParams(CUgraphExec* executable, CUgraph graph,
                                      CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
  return gpu::call(__func__, [&] {
    parameters->hErrNode_out = nullptr;
    parameters->result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
    *executable = gpu::instantiate(graph);
    parameters->result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS;
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle) {
  return gpu::call(__func__, [&] {
    CUstream stream = gpu::find_stream(handle);
    gpu::require(executable, CUDA_ERROR_INVALID_VALUE, "the graph is null");
    gpu::submit_step(stream,
                     [graph = executable->graph](CUstream target) { gpu::replay(graph, target); });
    gpu::finish_launch(stream);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return gpu::call(__func__, [&] { delete graph; });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return gpu::call(__func__, [&] { delete executable; });
}

// The destructor runs as soon as the last reference goes. CUDA may run it later, but torch's needs
// its group to be alive, and the double of NCCL does not wait for graphs as the real one does.
CUresult cuUserObjectCreate(CUuserObject* object, void* data, CUhostFn destroy, unsigned references,
                            unsigned /*flags*/) {
  const auto destructor = [destroy](void* object_data) {
    gpu::run_unlocked([&] { destroy(object_data); });
  };
  return gpu::call(__func__, [&] {
    *object = new CUuserObject_st{{data, destructor}, references};
  });
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned references) {
  return gpu::call(__func__, [&] { gpu::release_references(object, references); });
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned references,
                                 unsigned flags) {
  return gpu::call(__func__, [&] {
    graph->user_objects.push_back(object->data);
    if (flags & CU_GRAPH_USER_OBJECT_MOVE) gpu::release_references(object, references);
  });
}
