#include "analysis/symbols/unwinder.h"

#include <cstring>
#include <map>
#include <utility>

#include "analysis/symbols/elf_session.h"
#include "analysis/symbols/frame_pointer.h"

namespace ranktrace::analysis {
namespace {

constexpr size_t kMaxFrames = 20000;
constexpr pid_t kThread = 1;
constexpr size_t kX86Registers = 17;
constexpr size_t kX86FramePointer = 6;
constexpr size_t kX86StackPointer = 7;

struct Walk {
  const MachineState& state;
  std::vector<uint64_t> registers;
  uint64_t program_counter;
  std::vector<std::pair<uint64_t, bool>> found;  // Addresses, and whether each is exact.
};

bool read_word(const MachineState& state, uint64_t address, uint64_t& word) {
  const uint64_t offset = address - state.stack_address;
  if (offset >= state.stack.size() || state.stack.size() - offset < sizeof word) return false;
  std::memcpy(&word, &state.stack[offset], sizeof word);
  return true;
}

constexpr Dwfl_Thread_Callbacks kThreadCallbacks{
    .next_thread = [](Dwfl* /*dwfl*/, void* walk, void** thread) -> pid_t {
      return std::exchange(*thread, walk) == nullptr ? kThread : 0;
    },
    .memory_read =
        [](Dwfl* /*dwfl*/, Dwarf_Addr address, Dwarf_Word* word, void* walk) {
          return read_word(static_cast<Walk*>(walk)->state, address, *word);
        },
    .set_initial_registers =
        [](Dwfl_Thread* thread, void* argument) {
          const Walk& walk = *static_cast<Walk*>(argument);
          dwfl_thread_state_register_pc(thread, walk.program_counter);
          return dwfl_thread_state_registers(thread, 0, walk.registers.size(),
                                             walk.registers.data());
        }};

int visit_frame(Dwfl_Frame* frame, void* argument) {
  Walk& walk = *static_cast<Walk*>(argument);
  Dwarf_Addr address = 0;
  bool is_exact = false;
  if (!dwfl_frame_pc(frame, &address, &is_exact)) return DWARF_CB_ABORT;
  walk.found.emplace_back(address, is_exact);
  return walk.found.size() < kMaxFrames ? DWARF_CB_OK : DWARF_CB_ABORT;
}

// A call through a bad pointer faults before the callee has a frame, so the caller is one step
// away.
void step_out_of_bad_call(Walk& walk) {
  constexpr size_t kArmLinkRegister = 30;
  uint64_t caller = 0;
  if (walk.registers.size() == kX86Registers) {
    if (!read_word(walk.state, walk.registers[kX86StackPointer], caller)) return;
    walk.registers[kX86StackPointer] += sizeof caller;
    walk.registers.back() = caller - 1;
  } else if (walk.registers.size() > kArmLinkRegister) {
    caller = walk.registers[kArmLinkRegister];
  }
  walk.found.emplace_back(walk.program_counter, true);
  walk.program_counter = caller - 1;
}

// For a walk that may have ended for want of it. It counts only if a return address lies above it.
bool find_frame_pointer(Dwfl* dwfl, Walk& walk) {
  if (walk.registers.size() != kX86Registers || walk.registers[kX86FramePointer] != 0 ||
      walk.found.empty())
    return false;
  const auto [address, is_exact] = walk.found.back();
  const auto distance = distance_to_frame_pointer(dwfl, is_exact ? address : address - 1);
  uint64_t stack_pointer = walk.registers[kX86StackPointer];
  uint64_t word = 0;
  while (!is_exact && word != address && read_word(walk.state, stack_pointer, word))
    stack_pointer += sizeof word;
  if (!distance || !read_word(walk.state, stack_pointer + *distance + sizeof word, word) ||
      !walk.state.frame_at(word, true).module)
    return false;
  walk.registers[kX86FramePointer] = stack_pointer + *distance;
  return true;
}

std::set<uint64_t> words_of(const MachineState& state) {
  std::set<uint64_t> words(state.registers.begin(), state.registers.end());
  words.insert(state.program_counter);
  // AArch64 may sign a return address in its upper bits.
  constexpr uint64_t kAddressBits = (uint64_t{1} << 48) - 1;
  for (uint64_t at = (state.stack_address + 7) / 8 * 8, word = 0; read_word(state, at, word);
       at += 8)
    words.insert(word & kAddressBits);
  return words;
}

}  // namespace

std::vector<NativeFrame> unwind(const MachineState& state, std::set<std::string>& problems) {
  ElfSession session;
  std::map<const Module*, std::string> refused;
  const std::set<uint64_t> words = words_of(state);
  for (const auto& module : state.modules) {
    // Most of a job's hundreds of libraries have no frame here, and need not be opened.
    const auto inside = words.lower_bound(module->bias + module->start);
    if (inside == words.end() || *inside > module->bias + module->end) continue;
    std::string problem;
    session.add(*module, module->bias, problem);
    if (!problem.empty()) refused[module.get()] = problem;
  }
  Dwfl* dwfl = session.finish();

  Walk walk{state, state.registers, state.program_counter, {}};
  if (!state.faulting_frame().module) step_out_of_bad_call(walk);
  if (dwfl_attach_state(dwfl, nullptr, kThread, &kThreadCallbacks, &walk)) {
    dwfl_getthread_frames(dwfl, kThread, visit_frame, &walk);
    if (find_frame_pointer(dwfl, walk)) {
      walk.found.clear();
      dwfl_getthread_frames(dwfl, kThread, visit_frame, &walk);
    }
  }

  std::vector<NativeFrame> frames;
  for (const auto& [address, is_exact] : walk.found) {
    frames.push_back(state.frame_at(address, !is_exact));
    // Without the file's unwind tables, whatever comes next is a guess.
    if (const auto problem = refused.find(frames.back().module.get()); problem != refused.end()) {
      problems.insert(problem->second);
      break;
    }
  }
  if (frames.empty()) frames.push_back(state.faulting_frame());
  return frames;
}

}  // namespace ranktrace::analysis
