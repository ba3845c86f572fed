// Loads the adapter that was compiled for the job's torch, if there is one. A rank never compiles.
#pragma once

#include <string_view>

#include "collectives/torch/host.h"

namespace ranktrace::collectives::torch {

const Host& host();

// Call once, when libtorch is loaded.
void load_adapter(std::string_view torch_folder);

// Null without an adapter.
const Adapter* adapter();

}  // namespace ranktrace::collectives::torch
