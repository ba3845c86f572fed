// A round as one line of JSON.
#pragma once

#include <string_view>

#include "watcher/nodes/coordinator/messages.h"

namespace ranktrace::watcher::nodes {

// No job has so many terms or rounds, and counting on from here cannot overflow.
inline constexpr uint32_t kMaxCount = uint32_t{1} << 30;

inline constexpr size_t kMaxRoundBytes = size_t{64} << 10;

// A verdict that would not fit in kMaxRoundBytes is cut short.
std::string round_to_json(const Round& round);

// Nothing unless every field is there, with its type and in its range. The verdict goes to a
// terminal, so its control characters are replaced.
std::optional<Round> round_from_json(std::string_view text, int world_size);

}  // namespace ranktrace::watcher::nodes
