#include "common/settings.h"

#include <unistd.h>

#include "common/clock.h"
#include "common/spelling.h"

namespace ranktrace::common {
namespace {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  return slice(text, text.find_first_not_of(kBlank), text.find_last_not_of(kBlank) + 1);
}

bool is_word(std::string_view value, std::string_view word) {
  return equal_in_any_case(trimmed(value), word);
}

std::optional<ValueChecks> parse_value_checks(std::string_view text) {
  if (is_word(text, "sample")) return ValueChecks::sample;
  if (is_word(text, "all")) return ValueChecks::all;
  return parse_flag(text) == false ? std::optional(ValueChecks::off) : std::nullopt;
}

bool is_valid(const Setting& setting, std::string_view value) {
  switch (setting.type) {
    case SettingType::flag: return parse_flag(value).has_value();
    case SettingType::seconds: return parse_seconds(value).has_value();
    case SettingType::days: return parse_unsigned(trimmed(value)).has_value();
    case SettingType::hang_action: return is_word(value, "abort") || is_word(value, "report");
    case SettingType::value_checks: return parse_value_checks(value).has_value();
    case SettingType::text: break;
  }
  return true;
}

std::string_view complaint_about(SettingType type) {
  if (type == SettingType::hang_action) return " is neither report nor abort";
  if (type == SettingType::value_checks) return " is none of off, sample and all";
  if (type == SettingType::days) return " is not a whole number of days";
  return type == SettingType::flag ? " is neither on nor off" : " is not a number of seconds";
}

constexpr std::string_view kPrefix = "RANKTRACE_";

// With one slip at most, since BACKTRACE_ENABLED is somebody else's.
bool starts_like_a_setting(std::string_view name) {
  // An environment may have thousands of names, and one slip leaves one end of the prefix whole.
  const auto has_at = [&](size_t at, std::string_view part) {
    return equal_in_any_case(slice(name, at, at + part.size()), part);
  };
  if (!has_at(0, "RANK") && !has_at(4, "RACE_") && !has_at(5, "RACE_") && !has_at(6, "RACE_"))
    return false;
  const auto slips = [&](size_t length) { return count_slips(slice(name, 0, length), kPrefix); };
  const size_t length = kPrefix.size();
  return std::min({slips(length - 1), slips(length), slips(length + 1)}) <= 1;
}

// Empty for a setting's own name, and for one that is near none: module systems, Kubernetes and
// users' scripts make up names such as RANKTRACE_ROOT, and a healthy job is to print nothing.
std::string_view setting_meant_by(std::string_view name) {
  const auto is_named = [&](const Setting& setting) { return setting.name == name; };
  if (!starts_like_a_setting(name) ||
      std::any_of(setting::kAll.begin(), setting::kAll.end(), is_named))
    return {};
  NearestName nearest(name, kPrefix.size());
  for (const Setting& setting : setting::kAll) nearest.consider(setting.name);
  return nearest.name();
}

void add_mistyped_names(Text<8192>& lines) {
  int room = 16;
  for (char** entry = environ; entry != nullptr && *entry != nullptr && room > 0; ++entry) {
    std::string_view value = *entry;
    const std::string_view name = take_field(value, '=');
    const std::string_view meant = value.empty() ? "" : setting_meant_by(name);
    if (meant.empty()) continue;
    lines << "[ranktrace]: ";
    append_escaped(lines, name);
    lines << " is not a setting, and is ignored; did you mean " << meant << "?\n";
    --room;
  }
}

}  // namespace

std::optional<bool> parse_flag(std::string_view text) {
  for (const std::string_view on : {"1", "true", "on", "yes"}) {
    if (is_word(text, on)) return true;
  }
  for (const std::string_view off : {"0", "false", "off", "no"}) {
    if (is_word(text, off)) return false;
  }
  return std::nullopt;
}

std::optional<int64_t> parse_seconds(std::string_view text) {
  constexpr uint64_t kYear = 366ULL * 24 * 3600;
  std::string_view fraction = trimmed(text);
  const std::string_view whole = take_field(fraction, '.');
  const auto seconds = whole.empty() && !fraction.empty() ? 0 : parse_unsigned(whole);
  if (!seconds || *seconds > kYear) return std::nullopt;
  int64_t total = static_cast<int64_t>(*seconds) * kSecond;
  int64_t unit = kSecond;
  for (const char digit : fraction) {
    if (digit < '0' || digit > '9') return std::nullopt;
    unit /= 10;
    total += (digit - '0') * unit;
  }
  return total;
}

bool is_on(const Setting& setting) {
  return parse_flag(text_of(setting)).value_or(setting.default_value == "1");
}

int64_t duration_of(const Setting& setting) {
  return parse_seconds(text_of(setting)).value_or(parse_seconds(setting.default_value).value_or(0));
}

uint64_t days_of(const Setting& setting) {
  return parse_unsigned(trimmed(text_of(setting)))
      .value_or(parse_unsigned(setting.default_value).value_or(0));
}

bool aborts_on_hang() { return is_word(text_of(setting::kOnHang), "abort"); }

ValueChecks value_checks() {
  return parse_value_checks(text_of(setting::kValues)).value_or(ValueChecks::sample);
}

Text<8192> setting_warnings() {
  Text<8192> lines;
  for (const Setting& setting : setting::kAll) {
    const std::string_view value = text_of(setting);
    if (value.empty() || is_valid(setting, value)) continue;
    lines << "[ranktrace]: " << setting.name << "=";
    append_escaped(lines, slice(value, 0, 24));
    lines << complaint_about(setting.type) << "; using " << setting.default_value << '\n';
  }
  add_mistyped_names(lines);
  return lines;
}

}  // namespace ranktrace::common
