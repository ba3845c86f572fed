// Lines about ranktrace's own trouble, which every rank of a node would otherwise repeat.
#pragma once

#include <string_view>

#include "plugin/identity/launch.h"

namespace ranktrace::plugin {

enum class Topic { settings, folder, tracing_off, cupti };

// Prints the lines unless another rank of the attempt has printed this topic.
void say_once(const Launch& launch, Topic topic, std::string_view lines);

// These give errno's text as the reason.
void say_tracing_is_off(const Launch& launch, std::string_view live_root);
void say_folder_is_ignored(const Launch& launch, std::string_view folder);

}  // namespace ranktrace::plugin
