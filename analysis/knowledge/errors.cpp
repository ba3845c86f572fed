#include "analysis/knowledge/errors.h"

#include <algorithm>

#include "common/gpu_errors.h"
#include "common/text.h"

namespace ranktrace::analysis {
namespace {

using Field = KnownError::Field;

// A phrase such as "connection reset" is no sign of the transport: a job's downloads say that too.
// clang-format off
constexpr auto kKnownErrors = std::to_array<KnownError>({
    {"gloo", Field::type_start, "N4gloo", Meaning::transport, "N4gloo11IoExceptionE"},
    {"gloo", Field::message_part, "gloo/transport/", Meaning::transport,
     "[../third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer"},
    {"gloo", Field::message_part, "gloo/rendezvous/", Meaning::transport,
     "[enforce fail at ../third_party/gloo/gloo/rendezvous/context.cc:67]"},
    {"gloo", Field::message_part, "Gloo connectFullMesh", Meaning::transport,
     "Gloo connectFullMesh failed with no error"},
    {"gloo", Field::message_part, "imed out", Meaning::timeout,
     "Timed out waiting 4000ms for recv operation to complete"},
    {"torch", Field::type_part, "DistNetworkError", Meaning::transport,
     "torch.distributed.DistNetworkError"},
    {"torch", Field::type_part, "DistStoreError", Meaning::transport,
     "torch.distributed.DistStoreError"},
    {"torch", Field::type_part, "DistBackendError", Meaning::transport, "N3c1016DistBackendErrorE"},
    {"torch", Field::message_part, "imeout", Meaning::timeout, "Socket Timeout"},
    {"torch", Field::message_part, "monitoredBarrier", Meaning::transport,
     "[Rank 0]: Ranks 1 failed to pass monitoredBarrier in 2000 ms"},
    {"torch", Field::message_part, "monitoredBarrier", Meaning::timeout,
     "[Rank 0]: Ranks 1 failed to pass monitoredBarrier in 2000 ms"},
    {"torch", Field::message_part, "Watchdog caught collective", Meaning::transport,
     "[Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=62"},
    {"torch", Field::message_part, "NCCL operation timed out", Meaning::transport,
     "NCCL operation timed out"},
    {"torch", Field::message_part, "watchdog detected operation timeout", Meaning::transport,
     "NCCL watchdog detected operation timeout"},
    {"torch", Field::message_part, "CUDA out of memory", Meaning::out_of_memory,
     "CUDA out of memory. Tried to allocate 2.00 GiB."},
    {"torch", Field::message_part, "CUDA error", Meaning::cuda,
     "CUDA error: an illegal memory access was encountered"},
    {"NCCL", Field::message_part, "Cuda failure", Meaning::cuda, "Cuda failure 2 'out of memory'"},
    {"NCCL", Field::message_part, "CUDA failure", Meaning::cuda, "CUDA failure 999"},
    {"NCCL", Field::message_part, "closed by remote", Meaning::peer_gone,
     "socketProgress: Connection closed by remote peer node-2<41566>"},
    {"NCCL", Field::message_part, "reset by peer", Meaning::peer_gone,
     "socketProgressOpt: Call to recv from 10.0.0.2<41566> failed : Connection reset by peer"},
    {"NCCL", Field::message_part, "Connection refused", Meaning::peer_gone,
     "socketPollConnect: connect returned Connection refused, exceeded error retry count"},
    {"NCCL", Field::message_part, "Broken pipe", Meaning::peer_gone,
     "socketProgressOpt: Call to send from 10.0.0.2<41566> failed : Broken pipe"},
    {"NCCL", Field::message_part, "Network is down", Meaning::own_link,
     "socketProgress: send failed: Network is down"},
    {"NCCL", Field::message_part, "Network is unreachable", Meaning::own_link,
     "socketStartConnect: Connect to 10.0.0.2<41566> failed : Network is unreachable"},
    {"NCCL", Field::message_part, "Call to ibv_", Meaning::own_link,
     "Call to ibv_reg_mr failed with error Cannot allocate memory"},
    {"NCCL", Field::message_part, "async fatal event", Meaning::own_link,
     "NET/IB : mlx5_3:1 async fatal event: local catastrophic error"},
    {"NCCL", Field::message_part, "IBV_WC_LOC_", Meaning::own_link,
     "NET/IB: Got completion from peer 10.0.0.2<41566> with status=IBV_WC_LOC_PROT_ERR(4)"},
    {"NCCL", Field::message_part, "shared memory segment", Meaning::own_link,
     "Error while creating shared memory segment /dev/shm/nccl-Tq2mX1 (size 9637888)"},
    {"Triton", Field::message_part, "Error [CUDA]", Meaning::cuda,
     "Triton Error [CUDA]: device-side assert triggered"},
    {"cuBLAS", Field::message_part, "CUBLAS_STATUS_", Meaning::cuda, "CUBLAS_STATUS_ALLOC_FAILED"},
    {"cuDNN", Field::message_part, "CUDNN_STATUS_", Meaning::cuda,
     "cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"},
    {"CUDA", Field::message_part, "CUDA_ERROR_", Meaning::cuda, "CUDA_ERROR_ILLEGAL_ADDRESS"},
    {"CUDA", Field::message_part, "cudaError", Meaning::cuda, "cudaErrorLaunchFailure"},
    {"Python", Field::type, "TimeoutError", Meaning::timeout, "TimeoutError"},
    {"Python", Field::type, "SystemExit", Meaning::control_flow, "SystemExit"},
    {"Python", Field::type, "KeyboardInterrupt", Meaning::control_flow, "KeyboardInterrupt"},
    {"Python", Field::type, "GeneratorExit", Meaning::control_flow, "GeneratorExit"},
    {"Python", Field::type, "StopIteration", Meaning::control_flow, "StopIteration"},
});
// clang-format on

bool fits_type(const KnownError& known, std::string_view type) {
  switch (known.field) {
    case Field::type: return type == known.pattern;
    case Field::type_start: return type.starts_with(known.pattern);
    case Field::type_part: return common::contains(type, known.pattern);
    case Field::message_part: break;
  }
  return false;
}

bool fits(const KnownError& known, const Error& error) {
  return known.field == Field::message_part
             ? common::contains(error.wording(), known.pattern)
             : fits_type(known, error.type) || fits_type(known, error.thrown_type);
}

// Nothing if the error has no code, or none that bears on this meaning.
std::optional<bool> code_means(const Error& error, Meaning meaning) {
  const bool is_nccl = error.kind == ErrorKind::nccl_error;
  if (meaning == Meaning::timeout && is_nccl) return error.code == common::kNcclTimeout;
  if (meaning != Meaning::transport) return std::nullopt;
  // NCCL tells the receiver of a truncated message, whichever side has the wrong size.
  if (is_nccl)
    return common::is_nccl_transport_error(error.code) ||
           common::contains(error.wording(), kTruncationPhrase);
  if (error.kind == ErrorKind::cuda_error) return error.code == common::kPeerMemoryError;
  if (error.kind == ErrorKind::mpi_error) return !error.has(format::kBadArgument);
  return std::nullopt;
}

}  // namespace

std::span<const KnownError> known_errors() { return kKnownErrors; }

bool means(const Error& error, Meaning meaning) {
  if (const auto by_code = code_means(error, meaning)) return *by_code;
  return std::any_of(kKnownErrors.begin(), kKnownErrors.end(), [&](const KnownError& known) {
    return known.meaning == meaning && fits(known, error);
  });
}

bool is_transport_type(std::string_view type) {
  return std::any_of(kKnownErrors.begin(), kKnownErrors.end(), [&](const KnownError& known) {
    return known.meaning == Meaning::transport && fits_type(known, type);
  });
}

const Error* root_exception(const Error& error) {
  const Error* root = nullptr;
  for (const Error* cause = error.cause.get(); cause != nullptr; cause = cause->cause.get()) {
    if (!is_control_flow(*cause)) root = cause;
  }
  return root;
}

}  // namespace ranktrace::analysis
