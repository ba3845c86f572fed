// What a job that was built with a sanitizer needs.
#pragma once

namespace ranktrace::plugin {

// Call at start-up, by when a sanitizer has set itself up.
void prepare_for_sanitizers();

}  // namespace ranktrace::plugin
