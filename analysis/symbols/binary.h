// Names, files and lines for the addresses of one executable or library.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "analysis/symbols/elf_session.h"

namespace ranktrace::analysis {

struct Symbol {
  std::string function;  // Demangled, in full; empty if unknown.
  std::string file;
  int line = 0;
  bool is_inlined = false;
};

class Binary {
 public:
  explicit Binary(const Module& module);

  // Why the file was refused; empty if it was not.
  [[nodiscard]] const std::string& problem() const { return problem_; }

  // Looks up all new addresses in one pass over the symbol table, which may have a million entries.
  void resolve(const std::set<uint64_t>& addresses);

  // The functions at an address, innermost first. Never empty.
  [[nodiscard]] std::vector<Symbol> at(uint64_t address) const;

 private:
  ElfSession session_;
  std::string problem_;
  Dwfl_Module* module_;
  std::map<uint64_t, std::vector<Symbol>> known_;
};

}  // namespace ranktrace::analysis
