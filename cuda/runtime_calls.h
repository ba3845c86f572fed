// The CUDA runtime's calls whose failures are recorded. Each takes at most eight integers or
// pointers, so one wrapper serves all. Launches and synchronizations are in launch_hooks.cpp,
// and the calls on graphs in collectives/nccl/graph_hooks.cpp.
#pragma once

// A stream call has a twin that ends in _ptsz, and a copy one that ends in _ptds.
#define RANKTRACE_RUNTIME_CALLS(PLAIN, STREAM, COPY) \
  PLAIN(cudaGetLastError, echo)                      \
  PLAIN(cudaPeekAtLastError, echo)                   \
  PLAIN(cudaGetDeviceCount, probe)                   \
  PLAIN(cudaGetDevice, probe)                        \
  PLAIN(cudaDeviceGetAttribute, probe)               \
  PLAIN(cudaDeviceCanAccessPeer, probe)              \
  PLAIN(cudaMemGetInfo, probe)                       \
  PLAIN(cudaSetDevice, setup)                        \
  PLAIN(cudaDeviceEnablePeerAccess, work)            \
  PLAIN(cudaMalloc, work)                            \
  PLAIN(cudaMallocManaged, work)                     \
  PLAIN(cudaMallocPitch, work)                       \
  PLAIN(cudaMallocHost, work)                        \
  PLAIN(cudaHostAlloc, work)                         \
  PLAIN(cudaHostRegister, work)                      \
  STREAM(cudaMallocAsync, work)                      \
  STREAM(cudaMallocFromPoolAsync, work)              \
  COPY(cudaMemcpy, work)                             \
  COPY(cudaMemcpy2D, work)                           \
  COPY(cudaMemcpyToSymbol, work)                     \
  COPY(cudaMemcpyFromSymbol, work)                   \
  COPY(cudaMemset, work)                             \
  PLAIN(cudaMemcpyPeer, work)                        \
  PLAIN(cudaMemcpyPeerAsync, work)                   \
  STREAM(cudaMemcpyAsync, work)                      \
  STREAM(cudaMemcpy2DAsync, work)                    \
  STREAM(cudaMemsetAsync, work)                      \
  PLAIN(cudaStreamCreate, work)                      \
  PLAIN(cudaStreamCreateWithFlags, work)             \
  PLAIN(cudaStreamCreateWithPriority, work)          \
  STREAM(cudaStreamWaitEvent, setup)                 \
  PLAIN(cudaEventCreate, setup)                      \
  PLAIN(cudaEventCreateWithFlags, setup)             \
  STREAM(cudaEventRecord, setup)                     \
  STREAM(cudaEventRecordWithFlags, setup)            \
  PLAIN(cudaEventSynchronize, setup)                 \
  PLAIN(cudaEventQuery, poll)                        \
  PLAIN(cudaFuncSetAttribute, work)                  \
  PLAIN(cudaFree, cleanup)                           \
  PLAIN(cudaFreeHost, cleanup)                       \
  STREAM(cudaFreeAsync, cleanup)                     \
  PLAIN(cudaStreamDestroy, cleanup)                  \
  PLAIN(cudaEventDestroy, cleanup)
