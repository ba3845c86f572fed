// Resolves raw frames, keeping each binary open for the next stack.
#pragma once

#include <span>
#include <utility>

#include "analysis/symbols/resolved.h"

namespace ranktrace::analysis {

class Symbolizer {
 public:
  // Off, it reads no file, and frames stay as module and offset. What is `bundled` comes before any
  // file.
  explicit Symbolizer(bool is_on, std::shared_ptr<const Resolved> bundled = nullptr)
      : is_on_(is_on), bundled_(is_on ? std::move(bundled) : nullptr) {}

  // From now on, all that is looked up is also kept there, to go into a bundle.
  void copy_into(Resolved& copy) { copy_ = &copy; }

  // No further binary is opened after this monotonic time.
  void set_deadline(int64_t deadline) { deadline_ = deadline; }

  // For each frame, its functions, innermost first.
  std::vector<std::vector<Symbol>> resolve(std::span<const NativeFrame> frames);

  std::vector<NativeFrame> unwind(const MachineState& state);

  // Gives the user's frames the source lines that a bundle has for them.
  void add_excerpts(Trace& trace);

  // Why frames have stayed raw since the last call.
  std::set<std::string> take_problems() { return std::exchange(problems_, {}); }

 private:
  bool may_read();
  const std::vector<Symbol>* find_bundled(const NativeFrame& frame);

  bool is_on_;
  std::shared_ptr<const Resolved> bundled_;
  Resolved* copy_ = nullptr;
  int64_t deadline_ = INT64_MAX;
  std::map<std::string, Binary> binaries_;
  std::set<std::string> problems_;
};

}  // namespace ranktrace::analysis
