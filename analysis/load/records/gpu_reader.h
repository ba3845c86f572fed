// Decodes what a record says about the rank's GPUs.
#pragma once

#include "analysis/load/records/arena.h"

namespace ranktrace::analysis {

Gpu read_gpu(const format::Header& header, std::span<const Operation> operations, Arena& arena,
             LaterParts& later);

// For a record whose header ends before `format::GpuProgress`.
void infer_gpu_progress(Record& record);

}  // namespace ranktrace::analysis
