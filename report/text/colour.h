// Colour for finished lines of text output, whose content `Lines` has already made printable.
#pragma once

#include <string>
#include <string_view>

namespace ranktrace::report {

// A terminal whose TERM is set, and not to "dumb".
bool takes_escapes(int descriptor);

// The lines as they are, unless the descriptor takes escapes and NO_COLOR is unset or empty.
// Colour only adds escapes, and ends each on its own line.
std::string coloured_for(int descriptor, std::string_view lines);

}  // namespace ranktrace::report
