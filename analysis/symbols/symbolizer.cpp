#include "analysis/symbols/symbolizer.h"

#include <fmt/format.h>

#include "analysis/symbols/unwinder.h"
#include "common/clock.h"
#include "common/hash.h"

namespace ranktrace::analysis {
namespace {

// A return address belongs to whatever follows the call, which may be another line or function.
uint64_t instruction_of(const NativeFrame& frame) {
  return frame.address - (frame.is_return_address ? 1 : 0);
}

std::string key_of(const Module& module) {
  return fmt::format("{} {} {:x}", module.stamp.size, module.stamp.modified,
                     common::mix_text(common::mix_text(0, module.build_id), module.path));
}

uint64_t key_of(const MachineState& state) {
  const uint64_t registers = common::mix_bytes(state.program_counter, state.registers.data(),
                                               state.registers.size() * sizeof(uint64_t));
  return common::mix_text(registers, state.stack);
}

}  // namespace

std::vector<std::vector<Symbol>> Symbolizer::resolve(std::span<const NativeFrame> frames) {
  std::map<const Module*, std::set<uint64_t>> wanted;
  for (const auto& frame : frames) {
    if (frame.module && find_bundled(frame) == nullptr)
      wanted[frame.module.get()].insert(instruction_of(frame));
  }
  std::map<const Module*, const Binary*> opened;
  for (const auto& [module, addresses] : wanted) {
    if (!may_read()) break;
    Binary& binary = binaries_.try_emplace(key_of(*module), *module).first->second;
    if (!binary.problem().empty()) problems_.insert(binary.problem());
    binary.resolve(addresses);
    opened[module] = &binary;
    if (copy_ == nullptr) continue;
    if (!binary.problem().empty()) copy_->refusals[key_of(*module)] = binary.problem();
    for (const uint64_t address : addresses)
      copy_->symbols[{key_of(*module), address}] = binary.at(address);
  }

  std::vector<std::vector<Symbol>> symbols;
  for (const auto& frame : frames) {
    const Binary* binary = opened[frame.module.get()];
    const std::vector<Symbol>* bundled = find_bundled(frame);
    symbols.push_back(bundled != nullptr  ? *bundled
                      : binary == nullptr ? std::vector<Symbol>(1)
                                          : binary->at(instruction_of(frame)));
  }
  return symbols;
}

std::vector<NativeFrame> Symbolizer::unwind(const MachineState& state) {
  if (!state.frames.empty()) return state.frames;
  if (!state.is_raw()) {
    problems_.insert("no watcher unwound the stack, whose copy is only in the node's live folder");
    return {state.faulting_frame()};
  }
  std::vector<NativeFrame> frames;
  if (bundled_ && bundled_->unwound.contains(key_of(state))) {
    for (const UnwoundFrame& frame : bundled_->unwound.at(key_of(state)))
      frames.push_back(state.frame_at(frame.address, frame.is_return_address));
    return frames;
  }
  return may_read() ? analysis::unwind(state, problems_) : std::vector{state.faulting_frame()};
}

void Symbolizer::add_excerpts(Trace& trace) {
  for (Frame& frame : trace) {
    if (frame.origin != Origin::user) continue;
    if (copy_ != nullptr && !copy_->excerpts.contains(excerpt_key(frame)))
      copy_->excerpts[excerpt_key(frame)] = excerpt_of(frame);
    if (!bundled_) continue;
    if (const auto found = bundled_->excerpts.find(excerpt_key(frame));
        found != bundled_->excerpts.end())
      frame.bundled_excerpt = {bundled_, &found->second};
  }
}

const std::vector<Symbol>* Symbolizer::find_bundled(const NativeFrame& frame) {
  if (!bundled_ || !frame.module) return nullptr;
  const std::string module = key_of(*frame.module);
  const auto found = bundled_->symbols.find({module, instruction_of(frame)});
  if (found == bundled_->symbols.end()) return nullptr;
  if (const auto refusal = bundled_->refusals.find(module); refusal != bundled_->refusals.end())
    problems_.insert(refusal->second);
  return &found->second;
}

bool Symbolizer::may_read() {
  if (!is_on_) {
    problems_.insert("symbolizing is off");
  } else if (common::now() > deadline_) {
    problems_.insert("symbolizing ran out of time");
  } else {
    return true;
  }
  return false;
}

}  // namespace ranktrace::analysis
