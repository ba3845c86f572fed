// Where the adapter that was compiled for one build of torch is kept.
#pragma once

#include <string_view>

#include "common/text.h"

namespace ranktrace::common {

// `torch_folder` holds torch's `__init__.py`. The name covers torch's build, and with it the C++
// ABI, and the adapter's source. Empty if there is no cache folder or no torch there.
Path adapter_path(std::string_view torch_folder);

// What another user could change on the way to the adapter, once its folder exists; else empty.
Path exposed_part_of_cache(const Path& adapter);

// Whether the adapter exists, and nobody but this user or root could have written it.
bool is_trusted_adapter(const Path& adapter);

}  // namespace ranktrace::common
