// NCCL's hooks, types and result codes against its header.
#include <nccl.h>
#include <nccl_device/host.h>

#include "collectives/nccl/abi.h"
#include "collectives/nccl/hook.h"
#include "shape.h"

namespace ranktrace::abi {

namespace nccl = collectives::nccl;
using record::Element;
using record::Reduction;

CHECK_VALUE(nccl::kNoColor, NCCL_SPLIT_NOCOLOR);
CHECK_VALUE(nccl::kShrinkAborts, NCCL_SHRINK_ABORT);

CHECK_VALUE(common::kNcclSuccess, ncclSuccess);
CHECK_VALUE(common::kNcclUnhandledCudaError, ncclUnhandledCudaError);
CHECK_VALUE(common::kNcclSystemError, ncclSystemError);
CHECK_VALUE(common::kNcclInternalError, ncclInternalError);
CHECK_VALUE(common::kNcclInvalidArgument, ncclInvalidArgument);
CHECK_VALUE(common::kNcclInvalidUsage, ncclInvalidUsage);
CHECK_VALUE(common::kNcclRemoteError, ncclRemoteError);
CHECK_VALUE(common::kNcclInProgress, ncclInProgress);
CHECK_VALUE(common::kNcclTimeout, ncclTimeout);

template <size_t kCode = 0>
constexpr bool names_all_results() {
  if constexpr (kCode < ncclNumResults) {
    static_assert(enumerator_name<static_cast<ncclResult_t>(kCode)>() ==
                  common::kNcclResultNames.at(kCode));
    return names_all_results<kCode + 1>();
  }
  return common::kNcclResultNames.size() == ncclNumResults;
}
static_assert(names_all_results());

// A datatype's name gives its kind and its bits, as in ncclFloat8e4m3.
constexpr bool fits_its_name(const nccl::Datatype& type) {
  const size_t digits = type.name.find_first_of("0123456789");
  const std::string_view kind = type.name.substr(0, digits);
  uint32_t bits = 0;
  for (const char digit : type.name.substr(digits, type.name.find('e') - digits)) {
    bits = 10 * bits + (digit - '0');
  }
  return bits == 8 * type.size &&
         ((kind == "ncclInt" && type.element == Element::signed_integer) ||
          (kind == "ncclUint" && type.element == Element::unsigned_integer) ||
          (kind == "ncclFloat" && type.element == Element::floating) ||
          (kind == "ncclBfloat" && type.element == Element::brain_floating));
}

template <size_t kCode = 0>
constexpr bool lists_all_datatypes() {
  if constexpr (kCode < ncclNumTypes) {
    constexpr nccl::Datatype kType = nccl::kDatatypes.at(kCode);
    static_assert(enumerator_name<static_cast<ncclDataType_t>(kCode)>() == kType.name);
    static_assert(fits_its_name(kType));
    return lists_all_datatypes<kCode + 1>();
  }
  return nccl::kDatatypes.size() == ncclNumTypes;
}
static_assert(lists_all_datatypes());

CHECK_VALUE(nccl::kReductions.size(), ncclNumOps);
static_assert(nccl::kReductions[ncclSum] == Reduction::sum);
static_assert(nccl::kReductions[ncclProd] == Reduction::product);
static_assert(nccl::kReductions[ncclMax] == Reduction::max);
static_assert(nccl::kReductions[ncclMin] == Reduction::min);
static_assert(nccl::kReductions[ncclAvg] == Reduction::average);

template <>
constexpr bool kStandsFor<nccl::UniqueId, ncclUniqueId> = true;
CHECK_VALUE(alignof(nccl::UniqueId), alignof(ncclUniqueId));

template <>
constexpr bool kStandsFor<nccl::SignalWait, ncclWaitSignalDesc_t> = true;
CHECK_FIELD(nccl::SignalWait, signals, ncclWaitSignalDesc_t, opCnt);
CHECK_FIELD(nccl::SignalWait, peer, ncclWaitSignalDesc_t, peer);
CHECK_FIELD(nccl::Config, blocking, ncclConfig_t, blocking);

// The calls that the plugin makes itself.
CHECK_FUNCTION(ncclCommUserRank, (nccl::Comm, int*));
CHECK_FUNCTION(ncclCommCount, (nccl::Comm, int*));
static_assert(has_shape<const char*(nccl::Comm), decltype(ncclGetLastError)>());

}  // namespace ranktrace::abi

// Each hook becomes a check of its prototype.
#undef RANKTRACE_NCCL
#define RANKTRACE_NCCL(symbol, parameters, ...) \
  CHECK_FUNCTION(symbol, parameters);           \
  KEEP_BODY(Call, parameters, __VA_ARGS__)
#include "collectives/nccl/collective_hooks.cpp"    // NOLINT(bugprone-suspicious-include)
#include "collectives/nccl/communicator_hooks.cpp"  // NOLINT(bugprone-suspicious-include)
