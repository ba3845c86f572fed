// Part of the NCCL test double: the datatypes, and their arithmetic.
#include "datatypes.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <iterator>

namespace nccl_double {
namespace {

template <typename Number>
Number combine(ncclRedOp_t how, Number left, Number right) {
  if (how == ncclMax) return std::max(left, right);
  if (how == ncclMin) return std::min(left, right);
  return static_cast<Number>(how == ncclProd ? left * right : left + right);
}

template <typename Stored, typename Number = Stored>
void reduce_as(ncclRedOp_t how, const std::vector<const char*>& inputs, size_t count,
               char* result) {
  for (size_t offset = 0; offset < count * sizeof(Stored); offset += sizeof(Stored)) {
    Stored element{};
    Number total{};
    for (size_t rank = 0; rank < inputs.size(); ++rank) {
      std::memcpy(static_cast<void*>(&element), inputs[rank] + offset, sizeof element);
      const auto number = static_cast<Number>(element);
      total = rank == 0 ? number : combine(how, total, number);
    }
    if (how == ncclAvg) total /= static_cast<Number>(inputs.size());
    element = static_cast<Stored>(total);
    std::memcpy(result + offset, &element, sizeof element);
  }
}

constexpr Datatype kDatatypes[] = {{"ncclInt8", 1, reduce_as<int8_t>},
                                   {"Unknown", 1, reduce_as<uint8_t>},  // NCCL has no name for it.
                                   {"ncclInt32", 4, reduce_as<int32_t>},
                                   {"ncclUint32", 4, reduce_as<uint32_t>},
                                   {"ncclInt64", 8, reduce_as<int64_t>},
                                   {"ncclUint64", 8, reduce_as<uint64_t>},
                                   {"ncclFloat16", 2, reduce_as<__half, float>},
                                   {"ncclFloat32", 4, reduce_as<float>},
                                   {"ncclFloat64", 8, reduce_as<double>},
                                   {"ncclBfloat16", 2, reduce_as<__nv_bfloat16, float>},
                                   {"ncclFloat8e4m3", 1, reduce_as<__nv_fp8_e4m3, float>},
                                   {"ncclFloat8e5m2", 1, reduce_as<__nv_fp8_e5m2, float>}};
static_assert(std::size(kDatatypes) == ncclNumTypes);

}  // namespace

const Datatype& datatype(ncclDataType_t type) { return kDatatypes[type]; }

}  // namespace nccl_double
