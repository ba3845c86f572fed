// Lines about ranktrace's own trouble, which every rank of a node would otherwise repeat.
#pragma once

#include <string_view>

#include "plugin/identity/launch.h"

namespace ranktrace::plugin {

enum class Topic { settings, tracing_off, cupti };

// Prints the lines unless another rank of the attempt has printed this topic.
void say_once(const Launch& launch, Topic topic, std::string_view lines);

// Says why tracing is off, with errno's text, and which setting would help.
void say_tracing_is_off(const Launch& launch, std::string_view folder, const char* setting);

}  // namespace ranktrace::plugin
