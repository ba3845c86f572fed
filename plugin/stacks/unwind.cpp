#include "plugin/stacks/unwind.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unwind.h>

#include <csignal>

#include "common/clock.h"
#include "common/text.h"
#include "common/timing.h"
#include "plugin/binding/lookup.h"
#include "plugin/identity/installed_path.h"
#include "plugin/stacks/machine.h"

namespace ranktrace::plugin {
namespace {

struct Libunwind {
  int (*init_local2)(void* cursor, const ucontext_t*, int flags);
  int (*step)(void* cursor);
  int (*get_reg)(void* cursor, int number, void** value);
} libunwind;

struct Libgcc {
  decltype(&_Unwind_Backtrace) backtrace;
  decltype(&_Unwind_GetIP) get_ip;
  decltype(&_Unwind_GetCFA) get_cfa;
} libgcc;

// Calls `visit` with each frame's address and stack pointer, until it returns false.
template <typename Visit>
void walk_with_libgcc(Visit visit) {
  if (libgcc.backtrace == nullptr) return;
  const auto step = [](_Unwind_Context* frame, void* state) {
    auto* address = reinterpret_cast<void*>(libgcc.get_ip(frame));
    auto* stack_pointer = reinterpret_cast<void* const*>(libgcc.get_cfa(frame));
    const bool goes_on =
        address != nullptr && (*static_cast<Visit*>(state))(address, stack_pointer);
    return goes_on ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  libgcc.backtrace(step, &visit);
}

void unwind_context(const ucontext_t& context, NativeFrames& frames) {
  constexpr int kSignalFrame = 1;
  alignas(16) std::array<uint64_t, 4096> cursor{};  // No release has a larger unw_cursor_t.
  if (libunwind.init_local2(cursor.data(), &context, kSignalFrame) != 0) return;
  while (frames.count < frames.addresses.size() && libunwind.step(cursor.data()) > 0 &&
         libunwind.get_reg(cursor.data(), kLibunwindProgramCounter,
                           &frames.addresses[frames.count]) == 0) {
    ++frames.count;
  }
}

// The job's own copy comes first: the calls inside a second one would bind to it, and mix two
// releases. A wheel's copy has another soname, so the job never gets it in place of its own.
void* open_libunwind() {
  constexpr const char* kSoname = "libunwind.so.8";
  constexpr int kFlags = RTLD_NOW | RTLD_LOCAL;
  if (void* loaded = dlopen(kSoname, kFlags | RTLD_NOLOAD)) return loaded;
  const common::Path bundled = installed_path("libranktrace-unwind.so");
  void* library = bundled.empty() ? nullptr : dlopen(bundled.c_str(), kFlags);
  return library != nullptr ? library : dlopen(kSoname, kFlags);
}

}  // namespace

void load_unwinders() {
  if (void* library = open_libunwind()) {
    const auto local = [&](const char* name) {
      return dlsym(library, common::Text<64>::of(kLibunwindPrefix, name).c_str());
    };
    if (bind(libunwind.step, local("step")) && bind(libunwind.get_reg, local("get_reg"))) {
      bind(libunwind.init_local2, local("init_local2"));
    }
  }
  if (void* library = dlopen("libgcc_s.so.1", RTLD_NOW | RTLD_LOCAL)) {
    if (bind(libgcc.get_ip, dlsym(library, "_Unwind_GetIP")) &&
        bind(libgcc.get_cfa, dlsym(library, "_Unwind_GetCFA"))) {
      bind(libgcc.backtrace, dlsym(library, "_Unwind_Backtrace"));
    }
  }
  dlerror();
}

void capture_native(NativeFrames& frames) {
  walk_with_libgcc([&](void* address, void* const* /*stack_pointer*/) {
    frames.addresses[frames.count++] = address;
    return frames.count < frames.addresses.size();
  });
}

size_t capture_return_slots(const void* first, std::span<ReturnSlot> slots) {
  size_t count = 0;
  void* const* callee_stack_pointer = nullptr;
  walk_with_libgcc([&](void* address, void* const* stack_pointer) {
    if (count > 0 || address == first) {
      // The callee keeps the address in its frame: at the very top on x86-64, lower on AArch64.
      constexpr ptrdiff_t kMaxFrameWords = 1 << 17;
      const bool same_stack =
          callee_stack_pointer != nullptr && stack_pointer > callee_stack_pointer &&
          (kElfMachine == EM_X86_64 || stack_pointer - callee_stack_pointer < kMaxFrameWords);
      void* const* lowest = kElfMachine == EM_X86_64 ? stack_pointer - 1 : callee_stack_pointer;
      void* const* slot = same_stack ? std::find(lowest, stack_pointer, address) : stack_pointer;
      slots[count++] = {address, slot == stack_pointer ? nullptr : slot};
    }
    callee_stack_pointer = stack_pointer;
    return count < slots.size();
  });
  return count;
}

void capture_native_in_child(const ucontext_t& context, NativeFrames& frames) {
  frames.addresses[0] = reinterpret_cast<void*>(machine_state_of(context).program_counter);
  frames.count = 1;
  if (libunwind.init_local2 == nullptr) return;
  void* memory =
      mmap(nullptr, sizeof frames, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return;
  NativeFrames& found = *static_cast<NativeFrames*>(memory);
  found = frames;

  // A bare clone runs no fork handlers and sends no SIGCHLD.
  const auto child = static_cast<pid_t>(syscall(SYS_clone, 0, 0, 0, 0, 0));
  if (child == 0) {
    unwind_context(context, found);
    syscall(SYS_exit_group, 0);
  }
  const auto ended = [&] { return waitpid(child, nullptr, __WALL | WNOHANG) != 0; };
  if (child > 0 && !common::wait_until(timing::kUnwindInChild, ended))
    syscall(SYS_kill, child, SIGKILL);
  frames = found;
  munmap(memory, sizeof frames);
}

}  // namespace ranktrace::plugin
