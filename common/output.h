// Writing to a log that other ranks share. A signal handler may call it.
#pragma once

#include <string_view>

namespace ranktrace::common {

// Writes whole lines in pieces that a pipe keeps intact. A closed pipe raises no SIGPIPE, and a
// full one is given up after a second.
void write_lines(int descriptor, std::string_view lines);

// The same, after a line break that ends any unfinished line, such as a progress bar. The break is
// always written: a pipe does not show what it last carried, and a file can grow after a look.
void write_on_new_line(int descriptor, std::string_view lines);

// Waits briefly until the launcher has read what was written: it may stop reading when a rank dies.
void wait_until_read(int descriptor);

}  // namespace ranktrace::common
