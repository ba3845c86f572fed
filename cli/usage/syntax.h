// The command line as plain data, read from CLI11's definitions, which only main.cpp compiles.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ranktrace::cli {

// What help calls a value. Completion goes by it too.
inline constexpr const char* kPathValue = "PATH";
inline constexpr const char* kFolderValue = "FOLDER";
inline constexpr const char* kProgramValue = "PROGRAM";
inline constexpr const char* kCommandValue = "COMMAND";  // A program, and all words after it.

struct Parameter {
  std::vector<std::string> names;  // With their dashes, the long one last. An operand has none.
  std::string description;
  std::string value;  // Empty for a flag.
  std::vector<std::string> choices;
};

struct Syntax {
  std::string name;
  std::string description;
  std::vector<Parameter> options;
  Parameter operand;
  std::vector<Syntax> subcommands;
};

// A script for "bash", "zsh" or "fish".
std::string completion_script(const Syntax& syntax, std::string_view shell);

// Of words that did not parse: names the first unknown subcommand, option or choice, and what may
// have been meant. Empty if the fault is another.
std::string describe_unknown_word(const Syntax& syntax, const std::vector<std::string>& words);

}  // namespace ranktrace::cli
