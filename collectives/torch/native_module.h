// The functions of `_ranktrace_native_torch`, which
// collectives/torch/agent/_ranktrace_native_torch.pyi documents.
#pragma once

#include <string_view>

#include "plugin/python/api.h"

namespace ranktrace::collectives::torch {

const plugin::python::Method* native_methods();

void set_torch_folder(std::string_view folder);

}  // namespace ranktrace::collectives::torch
