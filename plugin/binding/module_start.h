// Sees each executable and library just before its constructors run.
#pragma once

namespace ranktrace::plugin {

// Call at start-up, for the modules that were linked without the usual start-up code.
void look_at_first_modules();

}  // namespace ranktrace::plugin
