// The names of functions, from a module's symbol table.
#pragma once

#include <elfutils/libdwfl.h>

#include <cstdint>
#include <span>
#include <vector>

namespace ranktrace::analysis {

// For each of the sorted addresses, its function's symbol or null. One pass over the table, which
// may have a million entries, serves them all.
std::vector<const char*> names_at(Dwfl_Module* module, std::span<const uint64_t> addresses);

}  // namespace ranktrace::analysis
