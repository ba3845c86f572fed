// A libdwfl session over the files that a record names.
#pragma once

#include <elfutils/libdwfl.h>

#include <memory>
#include <string>

#include "analysis/model/record.h"

namespace ranktrace::analysis {

class ElfSession {
 public:
  ElfSession();

  // Null if the file is gone or is no longer the one that ran; `problem` then says which.
  Dwfl_Module* add(const Module& module, uint64_t bias, std::string& problem);

  // Call after the last `add`.
  Dwfl* finish();

 private:
  std::unique_ptr<Dwfl, decltype(&dwfl_end)> dwfl_;
};

}  // namespace ranktrace::analysis
