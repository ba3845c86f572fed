// The C++ exceptions that a job threw and survived, by site and type.
#pragma once

#include <map>

#include "report/names.h"
#include "report/verdict/explain.h"

namespace ranktrace::report {

struct SwallowedThrows {
  std::string type;
  Trace trace;
  uint64_t count = 0;
  uint64_t reached_python = 0;  // The others were caught in C++.
  std::map<int, uint64_t> count_by_rank;
};

// The most frequent come first.
std::vector<SwallowedThrows> find_swallowed_throws(const Job& job, Symbolizer& symbolizer);

// Throws that came after a rank's table of sites was full.
uint64_t count_throws_without_site(const Job& job);

}  // namespace ranktrace::report
