#include "analysis/symbols/binary.h"

#include <algorithm>

#include "analysis/symbols/debug_info.h"
#include "analysis/symbols/names.h"
#include "analysis/symbols/symbol_table.h"

namespace ranktrace::analysis {
namespace {

// These end nearly every stack. Their lines tell nothing, and would cost unpacking all of libc's
// debug information, which takes longer than the rest of a report.
bool starts_process_or_thread(std::string_view function) {
  return function.starts_with("__libc_start_") || function == "start_thread" ||
         function == "clone" || function == "clone3" || function == "__clone3";
}

// Drops a version, and in C the suffix of a compiler's clone.
std::string function_of(const char* symbol) {
  const std::string name = symbol;
  return demangle(name.substr(0, name.find_first_of(name.starts_with("_Z") ? "@" : "@.", 1)));
}

}  // namespace

Binary::Binary(const Module& module) : module_(session_.add(module, 0, problem_)) {
  session_.finish();
}

void Binary::resolve(const std::set<uint64_t>& addresses) {
  std::vector<uint64_t> fresh;
  std::copy_if(addresses.begin(), addresses.end(), std::back_inserter(fresh),
               [&](uint64_t address) { return !known_.contains(address); });
  if (module_ == nullptr || fresh.empty()) return;
  const std::vector<const char*> names = names_at(module_, fresh);
  for (size_t index = 0; index < fresh.size(); ++index) {
    const std::string function = names[index] == nullptr ? "" : function_of(names[index]);
    std::vector<Symbol> symbols;
    if (!starts_process_or_thread(function)) symbols = find_in_debug_info(module_, fresh[index]);
    if (symbols.empty()) symbols.emplace_back();
    if (!function.empty()) symbols.back().function = function;
    known_[fresh[index]] = std::move(symbols);
  }
}

std::vector<Symbol> Binary::at(uint64_t address) const {
  const auto found = known_.find(address);
  return found == known_.end() ? std::vector<Symbol>(1) : found->second;
}

}  // namespace ranktrace::analysis
