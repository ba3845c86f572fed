// What a watcher leaves in the folder of `ranktrace run`, instead of printing it.
#pragma once

#include <cstdint>
#include <string>

#include "report/text/styled.h"

namespace ranktrace::watcher {

inline constexpr std::string_view kVerdictSuffix = ".verdict";
inline constexpr std::string_view kHangMark = "ended-on-hang";

// False if no `ranktrace run` on this node is waiting for the text.
bool hand_to_run(const std::string& attempt_folder, const report::Text& text);
bool is_under_run();

// What a watcher has left in this file.
std::string read_handed_text(const std::string& path, bool with_colour);

// torchrun exits with 1 whatever its ranks' status, so `run` gives the distinct one itself.
void tell_run_of_hang();

// A watcher whose ranks are gone may stay for the other nodes, and for longer in a large job.
void mark_as_lingering(const std::string& attempt_folder, int world_size);

// How long such a watcher is to be waited for; 0 for any other.
int64_t time_to_linger(const std::string& attempt_folder);

}  // namespace ranktrace::watcher
