#include "watcher/handover.h"

#include <fmt/format.h>

#include <fstream>

#include "common/files.h"
#include "common/settings.h"
#include "common/timing.h"
#include "record/live/live_folder.h"

namespace ranktrace::watcher {

bool is_under_run() {
  const std::string folder(common::environment(record::kRunVariable));
  // `run` holds the lock for as long as it lives.
  return !folder.empty() && access(folder.c_str(), W_OK) == 0 &&
         !common::lock_path(folder.c_str(), 0);
}

void tell_run_of_hang() {
  if (is_under_run())
    common::replace_file(fmt::format("{}/{}", common::environment(record::kRunVariable), kHangMark),
                         "");
}

// The file has the text twice, since only `run` knows whether it prints to a terminal.
bool hand_to_run(const std::string& attempt_folder, const report::Text& text) {
  return is_under_run() &&
         common::replace_file(fmt::format("{}/{}{}", common::environment(record::kRunVariable),
                                          common::base_name(attempt_folder), kVerdictSuffix),
                              text.plain() + '\0' + text.coloured());
}

std::string read_handed_text(const std::string& path, bool with_colour) {
  std::ifstream file(path);
  std::string text;
  std::getline(file, text, '\0');
  if (with_colour) std::getline(file, text, '\0');
  return text;
}

void mark_as_lingering(const std::string& attempt_folder, int world_size) {
  const common::Path mark = record::lingering_mark(attempt_folder);
  // A full disk still takes an empty file.
  if (!common::replace_file(mark, std::to_string(world_size))) common::replace_file(mark, "");
}

int64_t time_to_linger(const std::string& attempt_folder) {
  const common::Path mark = record::lingering_mark(attempt_folder);
  if (access(mark.c_str(), F_OK) != 0) return 0;
  std::array<char, 9> digits{};  // Any such number fits an int.
  const auto world_size = common::parse_unsigned(common::read_start(mark.c_str(), digits));
  return timing::longest_linger(static_cast<int>(world_size.value_or(0))) + timing::kLingerMargin;
}

}  // namespace ranktrace::watcher
