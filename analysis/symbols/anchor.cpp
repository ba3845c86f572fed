#include "analysis/symbols/anchor.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>
#include <utility>
#include <vector>

namespace ranktrace::analysis {
namespace {

struct Token {
  enum class Type { word, text, group, symbol } type;
  size_t start;
  size_t end;
};

// Longest first, with how tightly each binds. Comparisons and assignments have 0.
constexpr std::array<std::pair<std::string_view, int>, 21> kOperators{{
    {"**", 8}, {"//", 6}, {"<<", 4}, {">>", 4}, {"==", 0}, {"!=", 0}, {"<=", 0},
    {">=", 0}, {"*", 6},  {"/", 6},  {"%", 6},  {"@", 6},  {"+", 5},  {"-", 5},
    {"&", 3},  {"^", 2},  {"|", 1},  {"<", 0},  {">", 0},  {"=", 0},  {"~", 7},
}};
constexpr int kUnaryPrecedence = 7;
constexpr int kPowerPrecedence = 8;

bool is_word_letter(char letter) {
  const auto byte = static_cast<unsigned char>(letter);
  return std::isalnum(byte) != 0 || letter == '_' || byte >= 0x80;
}

size_t end_of_text(std::string_view code, size_t start) {
  const std::string triple(3, code[start]);
  const std::string_view quote = code.substr(start, code.substr(start).starts_with(triple) ? 3 : 1);
  for (size_t at = start + quote.size(); at < code.size(); at += code[at] == '\\' ? 2 : 1) {
    if (code.substr(at).starts_with(quote)) return at + quote.size();
  }
  return code.size();
}

size_t end_of_word(std::string_view code, size_t start) {
  const bool is_decimal = std::isdigit(static_cast<unsigned char>(code[start])) != 0 &&
                          !code.substr(start).starts_with("0x") &&
                          !code.substr(start).starts_with("0X");
  size_t at = start + 1;
  const auto continues_number = [&] {
    const bool after_exponent = code[at - 1] == 'e' || code[at - 1] == 'E';
    return is_decimal &&
           (code[at] == '.' || (after_exponent && (code[at] == '-' || code[at] == '+')));
  };
  while (at < code.size() && (is_word_letter(code[at]) || continues_number())) ++at;
  return at;
}

std::pair<std::string_view, int> operator_at(std::string_view code) {
  for (const auto& entry : kOperators) {
    if (code.starts_with(entry.first)) return entry;
  }
  return {code.substr(0, 1), -1};
}

// The tokens outside all brackets; a bracketed group is one token. `inner_steps` counts nested
// ones.
std::vector<Token> top_level_tokens(std::string_view code, size_t& inner_steps) {
  std::vector<Token> tokens;
  int depth = 0;
  for (size_t at = 0, end = 0; at < code.size(); at = end) {
    const char letter = code[at];
    Token::Type type = Token::Type::symbol;
    end = at + operator_at(code.substr(at)).first.size();
    if (letter == '#') end = std::min(code.find('\n', at), code.size());
    if (letter == '#' || letter == '\\' || std::isspace(static_cast<unsigned char>(letter)) != 0)
      continue;
    if (letter == '"' || letter == '\'') {
      type = Token::Type::text;
      end = end_of_text(code, at);
    } else if (is_word_letter(letter)) {
      type = Token::Type::word;
      end = end_of_word(code, at);
    }
    const bool opens = letter == '(' || letter == '[' || letter == '{';
    if (depth == 0) tokens.push_back({opens ? Token::Type::group : type, at, end});
    tokens.back().end = end;
    if (depth > 0 && (opens || operator_at(code.substr(at)).second > 0)) ++inner_steps;
    if (opens) ++depth;
    if (depth > 0 && (letter == ')' || letter == ']' || letter == '}')) --depth;
  }
  return tokens;
}

bool is_keyword(std::string_view word) {
  constexpr std::array kKeywords{"and",    "assert", "async",  "await", "class", "def",
                                 "del",    "else",   "for",    "from",  "if",    "import",
                                 "in",     "is",     "lambda", "not",   "or",    "raise",
                                 "return", "while",  "with",   "yield"};
  return std::find(kKeywords.begin(), kKeywords.end(), word) != kKeywords.end();
}

}  // namespace

std::optional<Anchor> find_anchor(std::string_view expression) {
  size_t steps = 0;
  const std::vector<Token> tokens = top_level_tokens(expression, steps);
  std::optional<Token> loosest;
  int loosest_precedence = kPowerPrecedence + 1;
  bool after_operand = false;
  for (const Token& token : tokens) {
    const std::string_view text = expression.substr(token.start, token.end - token.start);
    if (token.type == Token::Type::word && is_keyword(text)) return std::nullopt;
    if (token.type == Token::Type::group) ++steps;
    if (token.type != Token::Type::symbol || text == ".") {
      after_operand = true;
      continue;
    }
    const int precedence = operator_at(text).second;
    if (precedence <= 0) return std::nullopt;
    ++steps;
    if (!std::exchange(after_operand, false)) {
      // Only a leading sign can be the whole expression's operator, and then it is no binary one.
      if (token.start == tokens.front().start) loosest_precedence = kUnaryPrecedence;
    } else if (precedence < loosest_precedence ||
               (precedence == loosest_precedence && text != "**")) {
      loosest = token;
      loosest_precedence = precedence;
    }
  }
  if (loosest) return Anchor{loosest->start, loosest->end, false};
  const bool ends_in_brackets = tokens.size() > 1 && tokens.back().type == Token::Type::group;
  if (!ends_in_brackets || loosest_precedence == kUnaryPrecedence) return std::nullopt;
  return Anchor{tokens.back().start, tokens.back().end, steps == 1};
}

}  // namespace ranktrace::analysis
