#include <gmock/gmock.h>

#include <random>

#include "analysis/symbols/anchor.h"
#include "report/text/quote.h"
#include "report/text/report_text.h"
#include "report/text/trace_text.h"

namespace ranktrace::report {
namespace {

using analysis::Frame;
using analysis::Language;
using analysis::Origin;
using testing::ElementsAre;

std::string anchor_of(std::string_view expression) {
  const auto anchor = analysis::find_anchor(expression);
  return anchor ? std::to_string(anchor->start) + ":" +
                      std::string(expression.substr(anchor->start, anchor->end - anchor->start))
                : "";
}

TEST(Anchor, IsTheOperatorThatRunsLast) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"h(h(x))", "1:(h(x))"},
      {"x[1:][:2]", "5:[:2]"},
      {"a.b(c).d(')')", "8:(')')"},
      {"a + b * c", "2:+"},
      {"a - b - c", "6:-"},
      {"a ** b ** c", "2:**"},
      {"a ** -b", "2:**"},
      {"-a * b", "3:*"},
      {"(a + b) // c", "8://"},
      {"1e-3 @ m", "5:@"},
      {"0xe-1", "3:-"},
      {"'''a'+''' % x", "10:%"},
      {"-a ** b", ""},
      {"-f(x)", ""},
      {"a < f(b)", ""},
      {"a += b", ""},
      {"not f(x)", ""},
      {"[a + b]", ""},
      {"raise E(x)", ""},
      {"a.b", ""},
      {"", ""},
  };
  for (const auto& [expression, expected] : cases)
    EXPECT_EQ(anchor_of(expression), expected) << expression;
}

TEST(Quote, ALongCallKeepsItsEnds) {
  const std::vector<std::string> source{"  y = f(", "    1,", "    2,", "    3,",
                                        "    4,",   "    5,", "    6,", "  )"};
  std::vector<std::string> quoted;
  for (const QuotedLine& line : quote({.column = 6, .end_column = 3}, source))
    quoted.push_back(line.text);
  EXPECT_THAT(quoted,
              ElementsAre("y = f(", "    ~^", "  1,", "  ^^", "... 5 more lines", ")", "^"));
}

TEST(Quote, AnyTextAndColumnsGivePrintableLines) {
  constexpr std::string_view kLetters = "([{}])'\"\\#+*-. \tae1\xc3\xa9\x1b";
  std::mt19937 random(2);
  for (int round = 0; round < 5000; ++round) {
    std::vector<std::string> source(1 + random() % 3);
    for (std::string& line : source) {
      for (size_t length = random() % 16; length > 0; --length)
        line += kLetters[random() % kLetters.size()];
    }
    const Frame frame{.column = static_cast<int>(random() % 18) - 1,
                      .end_column = static_cast<int>(random() % 18) - 1};
    for (const QuotedLine& line : quote(frame, source)) ASSERT_EQ(printable(line.text), line.text);
  }
}

TEST(Printable, EscapesWhatATerminalWouldObey) {
  EXPECT_EQ(printable("é测 \x1b[2J\n\xc2\x9b\xff"), "é测 \\x1b[2J\\x0a\\u009b\\xff");
  EXPECT_EQ(printable(std::string{'\xe2', '\x80', '\xae'}), "\\u202e");
  EXPECT_EQ(printable("ééé", 5), "éé...");
  EXPECT_EQ(shell_word("a/b.c"), "a/b.c");
  EXPECT_EQ(shell_word("it's $x"), "'it'\\''s $x'");
  EXPECT_EQ(shell_word("-a\n"), "./$'-a\\x0a'");
}

TEST(Styles, ComeFromTheWriterAndNeverFromTheWords) {
  Lines lines("[rank1]: ");
  lines.add(0, "verdict: healthy");
  lines.add(2, Style::place, "a\x1b.py:3", " in f");
  lines.add(0, Style::strong, "rank 12345", " is cut", 6);
  const Text text = Text("first\n") + lines.text();
  EXPECT_EQ(text.without(Style::prefix),
            "first\nverdict: healthy\n  a\\x1b.py:3 in f\nrank 1...\n");
  const std::string prefix = "\x1b[2m[rank1]: \x1b[0m";
  EXPECT_EQ(text.coloured(), "first\n" + prefix + "verdict: healthy\n" + prefix +
                                 "  \x1b[36ma\\x1b.py:3\x1b[0m in f\n" + prefix +
                                 "\x1b[1mrank 1...\x1b[0m\n");
}

Frame native(const std::string& function, Origin origin) {
  return {
      .language = Language::native, .origin = origin, .function = function, .module = "/lib/a.so"};
}

TEST(Trace, RunsAndRecursionFold) {
  analysis::Trace trace{native("_start", Origin::machinery), native("main", Origin::user)};
  for (int round = 0; round < 50; ++round) {
    trace.insert(trace.end(), {native("visit", Origin::user), native("boxed", Origin::dispatcher)});
  }
  trace.insert(trace.end(),
               {native("kernel", Origin::library), native("__cxa_throw", Origin::machinery)});
  Lines lines("");
  add_trace(lines, trace, false);
  EXPECT_EQ(lines.text().plain(),
            "  main  (a.so)\n"
            "  visit  (a.so)\n"
            "  ... 1 dispatcher frame\n"
            "  ... the same 49 more times\n"
            "  kernel  (a.so)\n");
}

TEST(Trace, ADeepStackKeepsItsEnds) {
  analysis::Trace trace;
  for (char name = 'a'; name <= 'z'; ++name) trace.push_back(native({name}, Origin::user));
  Lines lines("");
  add_trace(lines, trace, false);
  EXPECT_THAT(lines.text().plain(),
              testing::StartsWith("  a  (a.so)\n  b  (a.so)\n  ... 16 user frames\n  s  "));
  EXPECT_THAT(lines.text().plain(), testing::EndsWith("  z  (a.so)\n"));
}

TEST(Verdict, FitsWhatKubernetesKeeps) {
  const std::string long_text(5000, 'x');
  Verdict verdict{.summary = long_text, .message = long_text};
  verdict.notes.assign(100, long_text);
  verdict.bystanders.assign(100, {.ranks = {1}, .operation = long_text});
  EXPECT_LT(render_verdict(verdict, "records/job-1").plain().size(), 4096U);
}

}  // namespace
}  // namespace ranktrace::report
