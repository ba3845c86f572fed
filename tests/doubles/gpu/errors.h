// The errors that the test doubles of libcuda and libcudart return. Both use the same numbers.
#pragma once

#include <cuda.h>
#include <driver_types.h>

namespace gpu {

struct Error {
  int code;
  const char* driver_name;
  const char* runtime_name;
  const char* text;
};

template <CUresult driver, cudaError_t runtime>
requires(static_cast<int>(driver) == static_cast<int>(runtime)) constexpr int kSharedCode = driver;

// Null for a code that the doubles never return. The texts are the ones users search logs for.
inline const Error* find_error(int code) {
#define ROW(driver, runtime, text) \
  { kSharedCode<driver, runtime>, #driver, #runtime, text }
  static constexpr Error kErrors[] = {
      ROW(CUDA_SUCCESS, cudaSuccess, "no error"),
      ROW(CUDA_ERROR_INVALID_VALUE, cudaErrorInvalidValue, "invalid argument"),
      ROW(CUDA_ERROR_OUT_OF_MEMORY, cudaErrorMemoryAllocation, "out of memory"),
      ROW(CUDA_ERROR_NOT_INITIALIZED, cudaErrorInitializationError, "initialization error"),
      {cudaErrorInvalidConfiguration, nullptr, "cudaErrorInvalidConfiguration",
       "invalid configuration argument"},
      {cudaErrorInvalidDeviceFunction, nullptr, "cudaErrorInvalidDeviceFunction",
       "invalid device function"},
      ROW(CUDA_ERROR_NO_DEVICE, cudaErrorNoDevice, "no CUDA-capable device is detected"),
      ROW(CUDA_ERROR_INVALID_DEVICE, cudaErrorInvalidDevice, "invalid device ordinal"),
      ROW(CUDA_ERROR_INVALID_CONTEXT, cudaErrorDeviceUninitialized, "invalid device context"),
      ROW(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, cudaErrorPeerAccessUnsupported, "no peer access"),
      ROW(CUDA_ERROR_INVALID_HANDLE, cudaErrorInvalidResourceHandle, "invalid resource handle"),
      ROW(CUDA_ERROR_ILLEGAL_STATE, cudaErrorIllegalState, "not possible in this state"),
      ROW(CUDA_ERROR_NOT_READY, cudaErrorNotReady, "device not ready"),
      ROW(CUDA_ERROR_ILLEGAL_ADDRESS, cudaErrorIllegalAddress,
          "an illegal memory access was encountered"),
      ROW(CUDA_ERROR_CONTEXT_IS_DESTROYED, cudaErrorContextIsDestroyed, "context is destroyed"),
      ROW(CUDA_ERROR_ASSERT, cudaErrorAssert, "device-side assert triggered"),
      ROW(CUDA_ERROR_LAUNCH_FAILED, cudaErrorLaunchFailure, "unspecified launch failure"),
      ROW(CUDA_ERROR_NOT_SUPPORTED, cudaErrorNotSupported, "operation not supported"),
      ROW(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, cudaErrorStreamCaptureUnsupported,
          "not permitted during a capture"),
      ROW(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, cudaErrorStreamCaptureInvalidated,
          "an earlier error spoiled the capture"),
      ROW(CUDA_ERROR_STREAM_CAPTURE_MERGE, cudaErrorStreamCaptureMerge, "two captures would merge"),
      ROW(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, cudaErrorStreamCaptureUnmatched,
          "the capture began in another stream"),
      ROW(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, cudaErrorStreamCaptureUnjoined,
          "a stream of the capture was not joined"),
      ROW(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, cudaErrorStreamCaptureIsolation,
          "a capture would depend on uncaptured work"),
      ROW(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, cudaErrorStreamCaptureImplicit,
          "the legacy stream would depend on a capture"),
      ROW(CUDA_ERROR_CAPTURED_EVENT, cudaErrorCapturedEvent, "the event was recorded in a capture"),
      ROW(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, cudaErrorStreamCaptureWrongThread,
          "the capture began in another thread"),
  };
#undef ROW
  for (const Error& error : kErrors) {
    if (error.code == code) return &error;
  }
  return nullptr;
}

}  // namespace gpu
