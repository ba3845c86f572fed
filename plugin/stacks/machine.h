// What differs between processors.
#pragma once

#include <elf.h>
#include <ucontext.h>

#include <array>

#include "record/format.h"

namespace ranktrace::plugin {

#if defined(__x86_64__)

inline constexpr uint16_t kElfMachine = EM_X86_64;
inline constexpr const char* kLibunwindPrefix = "_ULx86_64_";
inline constexpr int kLibunwindProgramCounter = 16;
inline constexpr uint32_t kAddressInTable = R_X86_64_GLOB_DAT;  // Two types of relocation.
inline constexpr uint32_t kAddressInData = R_X86_64_64;
inline constexpr const char* kFirstGlibcVersion = "GLIBC_2.2.5";

inline record::format::MachineState machine_state_of(const ucontext_t& context) {
  constexpr std::array kByDwarfNumber{REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                      REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                      REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  record::format::MachineState state{};
  for (const int name : kByDwarfNumber) {
    state.registers[state.register_count++] = context.uc_mcontext.gregs[name];
  }
  state.program_counter = context.uc_mcontext.gregs[REG_RIP];
  state.stack_address = context.uc_mcontext.gregs[REG_RSP];
  return state;
}

inline record::format::MachineState machine_state_at(uint64_t program_counter,
                                                     uint64_t stack_pointer) {
  ucontext_t context{};
  context.uc_mcontext.gregs[REG_RIP] = static_cast<greg_t>(program_counter);
  context.uc_mcontext.gregs[REG_RSP] = static_cast<greg_t>(stack_pointer);
  return machine_state_of(context);
}

#elif defined(__aarch64__)

inline constexpr uint16_t kElfMachine = EM_AARCH64;
inline constexpr const char* kLibunwindPrefix = "_ULaarch64_";
inline constexpr int kLibunwindProgramCounter = 30;
inline constexpr uint32_t kAddressInTable = R_AARCH64_GLOB_DAT;
inline constexpr uint32_t kAddressInData = R_AARCH64_ABS64;
inline constexpr const char* kFirstGlibcVersion = "GLIBC_2.17";

inline record::format::MachineState machine_state_of(const ucontext_t& context) {
  record::format::MachineState state{};
  for (const uint64_t value : context.uc_mcontext.regs) {
    state.registers[state.register_count++] = value;
  }
  state.registers[state.register_count++] = context.uc_mcontext.sp;
  state.program_counter = context.uc_mcontext.pc;
  state.stack_address = context.uc_mcontext.sp;
  return state;
}

inline record::format::MachineState machine_state_at(uint64_t program_counter,
                                                     uint64_t stack_pointer) {
  ucontext_t context{};
  context.uc_mcontext.pc = program_counter;
  context.uc_mcontext.sp = stack_pointer;
  return machine_state_of(context);
}

#else
#error "ranktrace knows the registers of x86-64 and AArch64 only"
#endif

}  // namespace ranktrace::plugin
