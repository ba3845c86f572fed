#include "analysis/symbols/names.h"

#include <csetjmp>

// From libiberty's demangle.h, which systems keep in different folders, and conda-forge nowhere.
extern "C" int cplus_demangle_v3_callback(const char* symbol, int options,
                                          void (*append)(const char*, size_t, void*), void* state);

namespace ranktrace::analysis {
namespace {

constexpr int kWithParameters = 1 << 0;     // DMGL_PARAMS
constexpr int kWithQualifiers = 1 << 1;     // DMGL_ANSI
constexpr int kAlsoTypes = 1 << 4;          // DMGL_TYPES
constexpr int kNoRecursionLimit = 1 << 18;  // DMGL_NO_RECURSE_LIMIT

constexpr size_t kMaxSymbol = size_t{16} << 10;
constexpr size_t kMaxDemangled = size_t{1} << 20;
constexpr size_t kMaxTemplateArguments = 24;
constexpr size_t kMaxName = 120;

struct Demangled {
  std::string text;
  std::jmp_buf too_long;
};

// Back references can double a name at every few bytes. Only a jump stops the demangler, which
// holds no memory but its stack.
bool demangle_into(Demangled& result, const char* symbol, int options) {
  const auto append = [](const char* piece, size_t size, void* state) {
    auto& so_far = *static_cast<Demangled*>(state);
    if (so_far.text.size() + size > kMaxDemangled) std::longjmp(so_far.too_long, 1);
    so_far.text.append(piece, size);
  };
  if (setjmp(result.too_long) != 0) return false;
  return cplus_demangle_v3_callback(symbol, options, append, &result) != 0;
}

// libstdc++'s demangler gives up on symbols over 1,024 characters, which pybind's often are.
std::string run_demangler(const std::string& symbol, int options) {
  if (symbol.size() > kMaxSymbol) return symbol;
  Demangled result{};
  options |= kWithParameters | kWithQualifiers | kNoRecursionLimit;
  return demangle_into(result, symbol.c_str(), options) ? result.text : symbol;
}

// The length of `operator<<`, `operator()` or `operator new` at the start of the text, or 0.
size_t operator_length(std::string_view text) {
  constexpr std::string_view kWord = "operator";
  if (!text.starts_with(kWord)) return 0;
  const std::string_view rest = text.substr(kWord.size());
  if (rest.starts_with("()") || rest.starts_with("[]")) return kWord.size() + 2;
  if (rest.starts_with(' ')) return kWord.size() + 1;
  return kWord.size() + std::min(rest.find_first_not_of("<>=!+-*/%^&|~,"), rest.size());
}

// The length of the bracketed group at the start of the text.
size_t group_length(std::string_view text) {
  int angles = 0;
  int others = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    at += operator_length(text.substr(at));
    if (at >= text.size()) break;
    const char letter = text[at];
    if (letter == '(' || letter == '[' || letter == '{') ++others;
    if (letter == ')' || letter == ']' || letter == '}') --others;
    // Inside parentheses, angle brackets may be comparisons.
    if (others == 0 && letter == '<') ++angles;
    if (others == 0 && letter == '>') --angles;
    if (angles <= 0 && others <= 0) return at + 1;
  }
  return text.size();
}

std::string_view shorten_group(std::string_view group) {
  if (group == "(anonymous namespace)") return "{anonymous}";
  if (group.starts_with("{lambda")) return "{lambda}";
  if (group.starts_with('<')) return group.size() <= kMaxTemplateArguments ? group : "<...>";
  return group.starts_with('{') ? group : "";
}

}  // namespace

std::string demangle(const std::string& symbol) {
  if (symbol.starts_with("_Z")) return run_demangler(symbol, 0);
  // gfortran's name for a module procedure.
  if (const size_t middle = symbol.find("_MOD_");
      symbol.starts_with("__") && middle != std::string::npos) {
    return symbol.substr(2, middle - 2) + "::" + symbol.substr(middle + 5);
  }
  return symbol;
}

std::string demangle_type(const std::string& name) { return run_demangler(name, kAlsoTypes); }

std::string shorten(std::string_view function) {
  std::string name;
  bool has_parameters = false;
  while (!function.empty()) {
    size_t length = operator_length(function);
    if (length > 0) {
      name += function.substr(0, length);
      if (function.substr(length).starts_with(" <")) ++length;
    } else if (std::string_view("<({[").find(function[0]) != std::string_view::npos) {
      length = group_length(function);
      const std::string_view kept = shorten_group(function.substr(0, length));
      if (function[0] == '(' && kept.empty() && !name.empty()) has_parameters = true;
      name += kept;
    } else if (function[0] == ' ' && has_parameters) {
      length = std::min(function.find_first_of(":[", 1), function.size());  // " const", " &&"
    } else {
      length = 1;
      if (function[0] == ' ') {
        name.clear();  // All before was the return type.
      } else {
        name += function[0];
      }
    }
    function.remove_prefix(length);
  }
  if (name.size() <= kMaxName) return name;
  return name.substr(0, kMaxName / 2) + "..." + name.substr(name.size() - kMaxName / 2 + 3);
}

}  // namespace ranktrace::analysis
