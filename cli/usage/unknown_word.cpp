#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/usage/syntax.h"
#include "common/spelling.h"
#include "common/text.h"

namespace ranktrace::cli {
namespace {

std::string suggestion(const common::NearestName& nearest) {
  return nearest.name().empty() ? "" : fmt::format("; did you mean {}?", nearest.name());
}

const Parameter* find_option(const Syntax& command, std::string_view name) {
  for (const Parameter& option : command.options) {
    if (std::count(option.names.begin(), option.names.end(), name) != 0) return &option;
  }
  return nullptr;
}

std::string describe_option(const Syntax& command, std::string_view typed) {
  const auto without_dashes = [](std::string_view name) {
    return common::slice(name, name.find_first_not_of('-'));
  };
  common::NearestName nearest(without_dashes(typed));
  for (const Parameter& option : command.options)
    nearest.consider(without_dashes(option.names.back()));
  const std::string text = fmt::format("{} has no option {}", command.name, typed);
  return nearest.name().empty() ? text
                                : fmt::format("{}; did you mean --{}?", text, nearest.name());
}

std::string describe_choice(const Parameter& parameter, std::string_view typed) {
  const std::vector<std::string>& choices = parameter.choices;
  const auto is_typed = [&](const std::string& choice) {
    return common::equal_in_any_case(choice, typed);
  };
  if (choices.empty() || std::any_of(choices.begin(), choices.end(), is_typed)) return {};
  common::NearestName nearest(typed);
  for (const std::string& choice : choices) nearest.consider(choice);
  return fmt::format("{} is not one of {}{}", typed, fmt::join(choices, ", "), suggestion(nearest));
}

}  // namespace

std::string describe_unknown_word(const Syntax& syntax, const std::vector<std::string>& words) {
  for (auto word = words.begin(); word != words.end() && *word != "--"; ++word) {
    std::string text;
    if (word->starts_with('-')) {
      std::string_view value = *word;
      const std::string_view name = common::take_field(value, '=');
      const Parameter* option = find_option(syntax, name);
      if (option == nullptr) return describe_option(syntax, name);
      if (!option->value.empty() && name == *word && word + 1 != words.end()) value = *++word;
      if (!value.empty()) text = describe_choice(*option, value);
    } else if (syntax.subcommands.empty()) {
      text = describe_choice(syntax.operand, *word);
    } else {
      common::NearestName nearest(*word);
      for (const Syntax& command : syntax.subcommands) {
        if (command.name == *word) return describe_unknown_word(command, {word + 1, words.end()});
        nearest.consider(command.name);
      }
      return fmt::format("there is no subcommand {}{}", *word, suggestion(nearest));
    }
    if (!text.empty()) return text;
  }
  return {};
}

}  // namespace ranktrace::cli
