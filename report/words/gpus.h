// The phrases for GPUs and for the network between them.
#pragma once

#include <string>
#include <vector>

#include "report/names.h"

namespace ranktrace::report {

// "GPU 1 (bus 0000:E1:00.0) of host gpu-07".
std::string name_gpu(const Record& rank, const analysis::Device& device);

// The reasons, as NVML's bits give them, for which a GPU's clock is held down.
std::vector<std::string_view> name_clock_limits(uint64_t bits);

// "705 of 1410 MHz, 91 °C, held down by ...". Empty if NVML has said nothing.
std::string describe_health(const format::DeviceHealth& health);

// Where to look if all members are inside this collective, and what NCCL says on them.
std::vector<std::string> describe_network(const Job& job, const analysis::Call& call);

}  // namespace ranktrace::report
