// The readers of tables and text.
#include <cstdlib>
#include <vector>

#include "analysis/symbols/anchor.h"
#include "analysis/symbols/names.h"
#include "analysis/symbols/source.h"
#include "common/clock.h"
#include "common/process.h"
#include "common/settings.h"
#include "plugin/python/line_table.h"
#include "report/text/printable.h"
#include "report/text/quote.h"
#include "targets.h"

namespace ranktrace::fuzz {
namespace {

using namespace std::string_view_literals;

// With nothing after the last byte, a sanitizer sees any read past it.
class ExactText {
 public:
  explicit ExactText(const std::string& text) : bytes_(text.begin(), text.end()) {}
  [[nodiscard]] std::string_view view() const { return {bytes_.data(), bytes_.size()}; }

 private:
  std::vector<char> bytes_;
};

bool has_controls(std::string_view text) {
  return std::any_of(text.begin(), text.end(),
                     [](unsigned char byte) { return byte < ' ' || byte == 0x7f; });
}

}  // namespace

// The monitor thread may read a table that has been freed meanwhile.
bool fuzz_line_tables(Random& random) {
  const std::string text = random.damaged_text(
      {"\x80\x00\xd8\x0b\x0c\x88\x71\x89\x35\x80\x4c\xf0\x03\x01\x01\x01\xe8\x02\xf8"sv,
       "\xf0\x7e\x7f\x7f\x7f\x3f\x7f\x7f\x7f\x7f\x3f\x01\x01"sv, "\xe8\x7e\x7f\x7f\x7f\x3f"sv,
       "\x04\x01\x08\x01\xfe\x00\x02\x80\x06\xff\x00\x7f"sv});
  const std::vector<uint8_t> table(text.begin(), text.end());
  const auto first_line = static_cast<int>(random.edge_number());
  const auto offset = static_cast<int>(random.edge_number());
  const plugin::python::Position line = plugin::python::find_line(table, first_line, offset);
  const plugin::python::Position place = plugin::python::find_position(table, first_line, offset);
  require(line.column == -1 && line.end_line == line.line, "the old table has lines alone");
  require(place.column >= -1 && place.end_column >= -1, "a column is unknown or not negative");
  return place.line != 0;
}

bool fuzz_process_files(Random& random) {
  constexpr std::string_view kFields =
      " T 7 9 9 0 -1 4194304 80 0 0 0 0 0 0 0 20 0 3 0 5512 5619712 224 18446744073709551615 1 2 3 "
      "0 0 256 0 0 0 0 0 0 17 1 0 0 0 0 0\n";
  // A process chooses its own name, which may look like further fields.
  const std::string name = random.damaged_text({"python3", "a) Z 1 (b", ")\n("}).substr(0, 15);
  const std::string line = "9 (" + name + ")" + std::string(kFields);
  const auto status = common::parse_process_status(ExactText(line).view());
  require(status && status->name.view() == name && status->parent == 7 && status->threads == 3 &&
              status->start_ticks == 5512 && status->stopped && status->dying && !status->dead,
          "a name changes no other field");

  const auto blocked = common::parse_blocked_place(
      ExactText(random.damaged_text({"230 0x1 0x0 0x7ffd10 0x0 0x0 0x0 0x7ffd08 0x7f3a545\n",
                                     "-1 0x7ffd08 0x7f3a545\n", "running\n"}))
          .view());
  require(!blocked || blocked->stack_pointer != 0, "a blocked thread has a stack");
  const ExactText damaged(random.damaged_text({line}));
  const auto other = common::parse_process_status(damaged.view());
  require(!other || other->dying || !other->dead, "a dead process counts as dying");
  return other.has_value();
}

bool fuzz_settings(Random& random) {
  const std::string value =
      random.damaged_text({"1", " True\n", "off", "0.25", ".5", "31622400.999999999", "abort"});
  const auto seconds = common::parse_seconds(ExactText(value).view());
  const auto flag = common::parse_flag(ExactText(value).view());
  require(!seconds || (*seconds >= 0 && *seconds / common::kSecond <= 366 * 24 * 3600),
          "a time is at most a year");

  for (const common::Setting& setting : common::setting::kAll)
    setenv(setting.name, value.c_str(), 1);
  const auto warnings = common::setting_warnings();
  require(common::duration_of(common::setting::kReportSeconds) >= 0, "a wait is not negative");
  for (const common::Setting& setting : common::setting::kAll) unsetenv(setting.name);
  require(warnings.empty() || warnings.view().ends_with('\n'), "warnings are whole lines");
  for (std::string_view rest = warnings; !rest.empty();) {
    const std::string_view line = common::take_field(rest, '\n');
    require(line.starts_with("[ranktrace]: ") && !has_controls(line), "a warning is one safe line");
  }
  return seconds || flag;
}

bool fuzz_sources(Random& random) {
  const std::string text = random.damaged_text(
      {"    return (batch @ model.weight).sum() ** -2e-3  # loss\r\n",
       "# -*- coding: latin-1 -*-\nx = f('caf\xe9', \"\"\"a\n\\\"\"\")[0]\n",
       "\xef\xbb\xbf\ty = {\n1:\n 2,\n\n\f3: g(\n)\n,\n}[\xe6\x97\xa5] + \\\n 0x1e+1\n",
       "# coding=utf-16\n# coding: shift_jis\n"});
  const ExactText expression(text);
  const auto anchor = analysis::find_anchor(expression.view());
  require(!anchor || (anchor->start < anchor->end && anchor->end <= text.size()),
          "an anchor lies in its expression");

  const size_t first = 1 + random.below(2);
  const auto lines = analysis::decode_lines(text, first, first + random.below(12));
  if (lines.empty()) return false;
  const auto column_in = [&](const std::string& line) {
    return static_cast<int>(random.one_in(5) ? random.edge_number()
                                             : random.below(line.size() + 1));
  };
  const analysis::Frame frame{.column = column_in(lines.front()),
                              .end_column = column_in(lines.back())};
  const std::vector<report::QuotedLine> quoted = report::quote(frame, lines);
  require(quoted.size() <= 14, "a quotation is short");
  for (const report::QuotedLine& line : quoted)
    require(!has_controls(line.text), "a quotation is printable");
  return true;
}

bool fuzz_names(Random& random) {
  const std::string symbol = random.damaged_text(
      {"_ZN3c104impl28wrap_kernel_functor_unboxed_INS_6detail4WrapIFvRKSt6vectorIiSaIiEEEEE4callEv",
       "_ZZN12_GLOBAL__N_13actERKSsENKUlvE0_clEv.cold", "_ZlsIiERSoS0_RKSt4pairIT_S2_E",
       "__solver_MOD_step", "N4gloo11IoExceptionE"});
  const std::string function = analysis::demangle(symbol);
  require(analysis::demangle_type(symbol).size() <= size_t{1} << 20, "a type's name is bounded");
  require(analysis::shorten(function).size() <= 120, "a name is short");
  const ExactText other(random.damaged_text(
      {"std::map<int, long> (anonymous namespace)::f<(1>2)>(int (*)[3]) const &&",
       "bool ns::operator<< <T>(A<B<C>>)::{lambda(auto:1)#2}::operator()() [clone .cold]"}));
  require(analysis::shorten(other.view()).size() <= 120, "any text becomes a short name");
  return function != symbol;
}

bool fuzz_printing(Random& random) {
  const ExactText text(random.damaged_text(
      {"red \x1b[31m\r\a\n[ranktrace]: verdict", "\xe6\x97\xa5\xf0\x9f\x98\x80 e\xcc\x81\t",
       "\xe2\x80\xae\xe2\x80\xac\xc2\x9b\xed\xa0\x80\xff", "-it's a $(path)\\", "/plain/path"}));
  const size_t limit = random.below(100);
  const std::string line = report::printable(text.view(), limit);
  require(line.size() <= limit + 3, "a line keeps to its limit");
  require(!has_controls(line) && report::printable(line) == line, "a printed line is printable");
  const std::string word = report::shell_word(text.view());
  require(!has_controls(word) && !word.starts_with('-'), "a shell word is printable and no option");
  return line == text.view();
}

}  // namespace ranktrace::fuzz
