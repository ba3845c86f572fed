// Defaults that keep a job's sanitizer from ending it because of the plugin. A definition in the
// job's executable comes first.
#include "plugin/binding/lookup.h"

namespace ranktrace::plugin {

RANKTRACE_HOOK const char* hook_asan_options() asm("__asan_default_options");
RANKTRACE_HOOK const char* hook_tsan_suppressions() asm("__tsan_default_suppressions");

// Its runtime wants to be the first library. The hooks pass every call on, so it need not be.
const char* hook_asan_options() { return "verify_asan_link_order=0"; }

// It sees the plugin's calls of libc, but not the atomic operations between them.
const char* hook_tsan_suppressions() {
#ifdef RANKTRACE_IS_SANITIZED
  return "";
#else
  return "race:libranktrace.so\n";
#endif
}

}  // namespace ranktrace::plugin
