// What the codes of CUDA, NCCL and Xid events mean. tests/abi checks them against NVIDIA's.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace ranktrace::common {

struct CudaError {
  int code;
  std::string_view name;
  std::string_view text;  // The runtime's, by which the error is known in a framework's message.
};

// A kernel's fault. Every later call in its context fails the same way.
inline constexpr auto kStickyErrors = std::to_array<CudaError>({
    {226, "cudaErrorContained",
     "Invalid access of peer GPU memory over nvlink or a hardware error"},
    {700, "cudaErrorIllegalAddress", "an illegal memory access was encountered"},
    {702, "cudaErrorLaunchTimeout", "the launch timed out and was terminated"},
    {710, "cudaErrorAssert", "device-side assert triggered"},
    {714, "cudaErrorHardwareStackError", "hardware stack error"},
    {715, "cudaErrorIllegalInstruction", "an illegal instruction was encountered"},
    {716, "cudaErrorMisalignedAddress", "misaligned address"},
    {717, "cudaErrorInvalidAddressSpace", "operation not supported on global/shared address space"},
    {718, "cudaErrorInvalidPc", "invalid program counter"},
    {719, "cudaErrorLaunchFailure", "unspecified launch failure"},
    {721, "cudaErrorTensorMemoryLeak", "tensor memory not completely freed"},
    {810, "cudaErrorMpsClientTerminated", "the MPS client has been terminated by the server"},
    {911, "cudaErrorExternalDevice",
     "an async error has occured in external entity outside of CUDA"},
});

inline constexpr auto kOtherCudaErrors = std::to_array<CudaError>({
    {1, "cudaErrorInvalidValue"},
    {2, "cudaErrorMemoryAllocation"},
    {3, "cudaErrorInitializationError"},
    {9, "cudaErrorInvalidConfiguration"},
    {13, "cudaErrorInvalidSymbol"},
    {21, "cudaErrorInvalidMemcpyDirection"},
    {34, "cudaErrorStubLibrary"},
    {35, "cudaErrorInsufficientDriver"},
    {36, "cudaErrorCallRequiresNewerDriver"},
    {46, "cudaErrorDevicesUnavailable"},
    {98, "cudaErrorInvalidDeviceFunction"},
    {100, "cudaErrorNoDevice"},
    {101, "cudaErrorInvalidDevice"},
    {200, "cudaErrorInvalidKernelImage"},
    {201, "cudaErrorDeviceUninitialized"},
    {205, "cudaErrorMapBufferObjectFailed"},
    {209, "cudaErrorNoKernelImageForDevice"},
    {214, "cudaErrorECCUncorrectable"},
    {217, "cudaErrorPeerAccessUnsupported"},
    {218, "cudaErrorInvalidPtx"},
    {220, "cudaErrorNvlinkUncorrectable"},
    {222, "cudaErrorUnsupportedPtxVersion"},
    {304, "cudaErrorOperatingSystem"},
    {400, "cudaErrorInvalidResourceHandle"},
    {401, "cudaErrorIllegalState"},
    {500, "cudaErrorSymbolNotFound"},
    {701, "cudaErrorLaunchOutOfResources"},
    {709, "cudaErrorContextIsDestroyed"},
    {711, "cudaErrorTooManyPeers"},
    {712, "cudaErrorHostMemoryAlreadyRegistered"},
    {713, "cudaErrorHostMemoryNotRegistered"},
    {720, "cudaErrorCooperativeLaunchTooLarge"},
    {800, "cudaErrorNotPermitted"},
    {801, "cudaErrorNotSupported"},
    {802, "cudaErrorSystemNotReady"},
    {803, "cudaErrorSystemDriverMismatch"},
    {804, "cudaErrorCompatNotSupportedOnDevice"},
    {805, "cudaErrorMpsConnectionFailed"},
    {900, "cudaErrorStreamCaptureUnsupported"},
    {901, "cudaErrorStreamCaptureInvalidated"},
    {902, "cudaErrorStreamCaptureMerge"},
    {903, "cudaErrorStreamCaptureUnmatched"},
    {904, "cudaErrorStreamCaptureUnjoined"},
    {905, "cudaErrorStreamCaptureIsolation"},
    {906, "cudaErrorStreamCaptureImplicit"},
    {907, "cudaErrorCapturedEvent"},
    {908, "cudaErrorStreamCaptureWrongThread"},
    {909, "cudaErrorTimeout"},
    {999, "cudaErrorUnknown"},
});

// A GPU also gets this when the peer whose memory it reads has gone.
inline constexpr int kPeerMemoryError = 226;

// An uncorrectable error of the GPU's memory, or of NVLink.
constexpr bool is_hardware_error(int code) { return code == 214 || code == 220; }

constexpr const CudaError* find_cuda_error(int code) {
  for (const CudaError& error : kStickyErrors) {
    if (error.code == code) return &error;
  }
  for (const CudaError& error : kOtherCudaErrors) {
    if (error.code == code) return &error;
  }
  return nullptr;
}

constexpr bool is_sticky(int code) {
  return std::any_of(kStickyErrors.begin(), kStickyErrors.end(),
                     [&](const CudaError& error) { return error.code == code; });
}

enum NcclResult : int {
  kNcclSuccess,
  kNcclUnhandledCudaError,
  kNcclSystemError,
  kNcclInternalError,
  kNcclInvalidArgument,
  kNcclInvalidUsage,
  kNcclRemoteError,
  kNcclInProgress,
  kNcclTimeout,
};

inline constexpr auto kNcclResultNames =
    std::to_array<std::string_view>({"ncclSuccess", "ncclUnhandledCudaError", "ncclSystemError",
                                     "ncclInternalError", "ncclInvalidArgument", "ncclInvalidUsage",
                                     "ncclRemoteError", "ncclInProgress", "ncclTimeout"});

// NCCL has turned the call down, and nothing of it reaches the peers.
constexpr bool is_nccl_refusal(int result) {
  return result == kNcclInvalidArgument || result == kNcclInvalidUsage;
}

constexpr bool is_nccl_transport_error(int result) {
  return result != kNcclUnhandledCudaError && !is_nccl_refusal(result);
}

enum class XidCause { unknown, program, hardware };

constexpr std::string_view name_of(XidCause cause) {
  return std::array{"unknown", "program", "hardware"}[static_cast<size_t>(cause)];
}

struct XidMeaning {
  unsigned number;
  XidCause cause;
  std::string_view text;
};

inline constexpr auto kXids = std::to_array<XidMeaning>({
    {13, XidCause::program, "an exception in a kernel"},
    {31, XidCause::program, "a page fault in GPU memory"},
    {43, XidCause::program, "the GPU stopped a faulting program"},
    {48, XidCause::hardware, "a double-bit ECC error"},
    {64, XidCause::hardware, "a row of GPU memory could not be retired"},
    {74, XidCause::hardware, "an NVLink error"},
    {79, XidCause::hardware, "the GPU has fallen off the bus"},
    {92, XidCause::hardware, "many single-bit ECC errors"},
    {94, XidCause::hardware, "a contained ECC error"},
    {95, XidCause::hardware, "an uncontained ECC error"},
    {119, XidCause::hardware, "the GPU's firmware did not answer"},
    {120, XidCause::hardware, "an error in the GPU's firmware"},
});

constexpr XidMeaning meaning_of_xid(unsigned number) {
  for (const XidMeaning& meaning : kXids) {
    if (meaning.number == number) return meaning;
  }
  return {number, XidCause::unknown, {}};
}

// NVML's reasons for a clock below the top one.
struct ClockLimit {
  uint64_t bit;
  std::string_view text;
};

inline constexpr uint64_t kGpuIsIdle = 0x1;
inline constexpr auto kClockLimits = std::to_array<ClockLimit>({
    {0x2, "a clock setting"},
    {0x4, "its power cap"},
    {0x8, "a hardware slowdown"},
    {0x10, "another GPU of its boost group"},
    {0x20, "heat (software)"},
    {0x40, "heat (hardware)"},
    {0x80, "the power brake"},
});

}  // namespace ranktrace::common
