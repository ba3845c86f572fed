// What --help says after the options. CLI11 does not print it, as later releases reflow a footer.
#pragma once

#include <string>
#include <string_view>

namespace ranktrace::cli {

// With no subcommand, the examples for the whole command.
std::string_view examples_of(std::string_view subcommand);

std::string settings_help();

}  // namespace ranktrace::cli
