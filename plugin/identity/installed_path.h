// Finding the files that were installed with the library.
#pragma once

#include <cstdlib>

#include "plugin/identity/process_facts.h"

namespace ranktrace::plugin {

// `name` is relative to the library's real folder, since LD_PRELOAD may name a link to it. Empty
// if the library is gone.
inline common::Path installed_path(std::string_view name) {
  std::array<char, PATH_MAX> library{};
  if (realpath(process_facts().library.c_str(), library.data()) == nullptr) return {};
  return common::Path::of(common::folder_of(library.data()), '/', name);
}

}  // namespace ranktrace::plugin
