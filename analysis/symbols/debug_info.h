// Source lines and inlined calls from DWARF.
#pragma once

#include "analysis/symbols/binary.h"

namespace ranktrace::analysis {

// The functions at an address, innermost first. Empty without debug information.
std::vector<Symbol> find_in_debug_info(Dwfl_Module* module, uint64_t address);

}  // namespace ranktrace::analysis
