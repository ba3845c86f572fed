// What a job that was built with a sanitizer needs.
#pragma once

namespace ranktrace::plugin {

// Whether the plugin itself was built with one.
#ifdef RANKTRACE_IS_SANITIZED
inline constexpr bool kIsSanitized = true;
#else
inline constexpr bool kIsSanitized = false;
#endif

// Call at start-up, by when a sanitizer has set itself up.
void prepare_for_sanitizers();

}  // namespace ranktrace::plugin
