// What the plugin needs of NCCL's interface. tests/abi checks it against nccl.h.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "common/gpu_errors.h"
#include "common/numbers.h"
#include "cuda/abi.h"
#include "record/vocabulary.h"

namespace ranktrace::collectives::nccl {

using Comm = void*;
using cuda::Stream;

struct UniqueId {
  std::array<char, 128> bytes;
};

// The start of ncclConfig_t.
struct Config {
  size_t size;
  unsigned magic;
  unsigned version;
  int blocking;
};

struct SignalWait {
  int signals;
  int peer;
};

inline constexpr int kSuccess = common::kNcclSuccess;
inline constexpr int kInProgress = common::kNcclInProgress;
inline constexpr int kNoColor = -1;
inline constexpr int kShrinkAborts = 1;

constexpr bool is_accepted(int result) { return result == kSuccess || result == kInProgress; }

struct Datatype {
  std::string_view name;
  record::Element element;
  uint32_t size;
  common::NumberFormat format;
};

// Both are in NCCL's order.
inline constexpr auto kDatatypes = std::to_array<Datatype>({
    {"ncclInt8", record::Element::signed_integer, 1},
    {"ncclUint8", record::Element::unsigned_integer, 1},
    {"ncclInt32", record::Element::signed_integer, 4},
    {"ncclUint32", record::Element::unsigned_integer, 4},
    {"ncclInt64", record::Element::signed_integer, 8},
    {"ncclUint64", record::Element::unsigned_integer, 8},
    {"ncclFloat16", record::Element::floating, 2, common::kFloat16},
    {"ncclFloat32", record::Element::floating, 4, common::kFloat32},
    {"ncclFloat64", record::Element::floating, 8, common::kFloat64},
    {"ncclBfloat16", record::Element::brain_floating, 2, common::kBfloat16},
    {"ncclFloat8e4m3", record::Element::floating, 1, common::kFloat8e4m3},
    {"ncclFloat8e5m2", record::Element::floating, 1, common::kFloat8e5m2},
});
inline constexpr std::array kReductions{record::Reduction::sum, record::Reduction::product,
                                        record::Reduction::max, record::Reduction::min,
                                        record::Reduction::average};

}  // namespace ranktrace::collectives::nccl
