// ranktrace completion
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/usage/syntax.h"
#include "report/text/printable.h"

namespace ranktrace::cli {
namespace {

// For all three shells.
std::string in_double_quotes(std::string_view text) {
  return '"' + report::with_backslashes(text, "\"$\\") + '"';
}

std::string choices_of(const Parameter& parameter) {
  return fmt::to_string(fmt::join(parameter.choices, " "));
}

// The options of compgen.
std::string bash_action(const Parameter& parameter) {
  if (!parameter.choices.empty()) return "-W " + in_double_quotes(choices_of(parameter));
  if (parameter.value == kFolderValue) return "-d";
  if (parameter.value == kPathValue) return "-f";
  return parameter.value == kProgramValue || parameter.value == kCommandValue ? "-c" : "-W ''";
}

std::string bash_case(const Syntax& command, std::string_view pattern, std::string_view operand) {
  std::vector<std::string> names;
  std::string values;
  for (const Parameter& option : command.options) {
    names.insert(names.end(), option.names.begin(), option.names.end());
    if (!option.value.empty())
      values += fmt::format(" [{}]={}", option.names.back(), in_double_quotes(bash_action(option)));
  }
  return fmt::format("    {}) options=\"{}\" values=({} ) operand={} launches={} ;;\n", pattern,
                     fmt::join(names, " "), values, in_double_quotes(operand),
                     command.operand.value == kCommandValue);
}

std::string bash_script(const Syntax& syntax) {
  std::string cases;
  Parameter subcommand;
  for (const Syntax& command : syntax.subcommands) {
    cases += bash_case(command, command.name, bash_action(command.operand));
    subcommand.choices.push_back(command.name);
  }
  return R"(_ranktrace() {
  local word=$2 subcommand= options operand launches action= at
  local -A values
  ((COMP_CWORD > 1)) && subcommand=${COMP_WORDS[1]}
  case $subcommand in
)" + bash_case(syntax, "''", bash_action(subcommand)) +
         cases + R"(    *) return ;;
  esac
  for ((at = 2; at < COMP_CWORD; at++)); do
    if [[ $action ]]; then
      # bash makes three words of --option=value.
      [[ ${COMP_WORDS[at]} == = ]] || action=
    elif [[ ${COMP_WORDS[at]} == -- ]]; then
      options=
    elif [[ ${COMP_WORDS[at]} == -* ]]; then
      action=${values[${COMP_WORDS[at]}]-}
    elif $launches; then
      options= operand=-f
      break
    fi
  done
  [[ ! $action && $options && $word == -* ]] && action="-W '$options'"
  action=${action:-$operand}
  COMPREPLY=()
  # Readline itself knows best how to quote a path.
  case $action in
    -f) compopt -o default ;;
    -d) compopt -o dirnames ;;
    -c) compopt -o filenames ;&
    *) mapfile -t COMPREPLY < <(eval "compgen $action -- \"\$word\"") ;;
  esac
}
complete -F _ranktrace ranktrace
)";
}

std::string zsh_action(const Parameter& parameter) {
  if (!parameter.choices.empty()) return "(" + choices_of(parameter) + ")";
  if (parameter.value == kFolderValue) return "_files -/";
  if (parameter.value == kPathValue) return "_files";
  return parameter.value == kProgramValue ? "_command_names -e" : " ";
}

std::string zsh_options(const Syntax& command) {
  std::string text;
  for (const Parameter& option : command.options) {
    for (const std::string& name : option.names) {
      const std::string help = report::with_backslashes(option.description, "[]:");
      text +=
          " \\\n        " + in_double_quotes(option.value.empty()
                                                 ? fmt::format("{}[{}]", name, help)
                                                 : fmt::format("{}=[{}]:{}:{}", name, help,
                                                               option.value, zsh_action(option)));
    }
  }
  return text;
}

std::string zsh_operand(const Parameter& operand) {
  if (operand.value.empty()) return {};
  if (operand.value == kCommandValue) return " '(-)1:program:_command_names -e' '*::word:_normal'";
  return " " + in_double_quotes(fmt::format("{}:{}:{}", operand.choices.empty() ? "*" : "1",
                                            operand.value, zsh_action(operand)));
}

std::string zsh_script(const Syntax& syntax) {
  std::string subcommands;
  std::string cases;
  for (const Syntax& command : syntax.subcommands) {
    subcommands += "    " + in_double_quotes(command.name + ":" + command.description) + "\n";
    cases += fmt::format("    {})\n      _arguments -S{}{} ;;\n", command.name,
                         zsh_options(command), zsh_operand(command.operand));
  }
  return fmt::format(R"(#compdef ranktrace
_ranktrace() {{
  local -a subcommands=(
{}  )
  if ((CURRENT == 2)); then
    _arguments{} '1:subcommand:{{_describe subcommand subcommands}}'
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}
# The file may be in fpath, or be sourced.
if [[ $funcstack[1] == _ranktrace ]]; then _ranktrace "$@"; else compdef _ranktrace ranktrace; fi
)",
                     subcommands, zsh_options(syntax), cases);
}

std::string fish_action(const Parameter& parameter) {
  if (!parameter.choices.empty()) return " -f -a " + in_double_quotes(choices_of(parameter));
  if (parameter.value == kFolderValue) return " -f -a '(__fish_complete_directories)'";
  if (parameter.value == kProgramValue) return " -f -a '(__fish_complete_command)'";
  return parameter.value == kPathValue ? " -F" : " -f";
}

std::string fish_options(const Syntax& command, std::string_view condition) {
  std::string text;
  for (const Parameter& option : command.options) {
    text += fmt::format("complete -c ranktrace -n '{}'", condition);
    for (const std::string& name : option.names)
      text += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
    if (!option.value.empty()) text += " -r" + fish_action(option);
    text += " -d " + in_double_quotes(option.description) + "\n";
  }
  return text;
}

std::string fish_subcommand(const Syntax& command) {
  const std::string condition = "__ranktrace_in " + command.name;
  const std::string start = fmt::format("complete -c ranktrace -n '{}'", condition);
  if (command.operand.value != kCommandValue)
    return fish_options(command, condition) + start + fish_action(command.operand) + "\n";
  std::string launched = "__ranktrace_launched";
  for (const Parameter& option : command.options) {
    if (!option.value.empty()) launched += " " + option.names.back();
  }
  return fish_options(command, fmt::format("{}; and not {} >/dev/null", condition, launched)) +
         fmt::format("{} -a '(complete --do-complete=({}))'\n", start, launched);
}

std::string fish_script(const Syntax& syntax) {
  std::string text = R"(function __ranktrace_in
    set -l words (commandline -opc)
    test "$words[2]" = "$argv[1]"
end

# Prints the launcher's command line, and fails if that has not begun. Takes the options with values.
function __ranktrace_launched
    set -l words (commandline -opc)[3..]
    while string match -qr -- '^-(?!-$)' "$words[1]"
        contains -- $words[1] $argv; and set -e words[1]
        set -e words[1]
    end
    set -l count (count $words)
    test "$words[1]" = --; and set -e words[1]
    set -l typed (commandline -ct)
    string join -- ' ' (string escape -- $words) "$typed"
    test $count -gt 0
end

complete -c ranktrace -f
)" + fish_options(syntax, "__ranktrace_in");
  for (const Syntax& command : syntax.subcommands) {
    text += fmt::format("\ncomplete -c ranktrace -n __ranktrace_in -a {} -d {}\n{}", command.name,
                        in_double_quotes(command.description), fish_subcommand(command));
  }
  return text;
}

}  // namespace

std::string completion_script(const Syntax& syntax, std::string_view shell) {
  if (shell == "bash") return bash_script(syntax);
  return shell == "zsh" ? zsh_script(syntax) : fish_script(syntax);
}

}  // namespace ranktrace::cli
