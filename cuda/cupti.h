// The opt-in CUPTI mode. The driver starts it, by loading this library as its injection.
#pragma once

namespace ranktrace::cuda::cupti {

// Prints one line if the mode is on and another tool has taken the driver's injection.
void explain_if_absent();

}  // namespace ranktrace::cuda::cupti
