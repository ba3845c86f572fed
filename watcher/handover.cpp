#include "watcher/handover.h"

#include <fmt/format.h>

#include "common/files.h"
#include "common/settings.h"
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

bool hand_to_run(const std::string& attempt_folder, const std::string& text) {
  return is_under_run() &&
         common::replace_file(fmt::format("{}/{}{}", common::environment(record::kRunVariable),
                                          common::base_name(attempt_folder), kVerdictSuffix),
                              text);
}

}  // namespace ranktrace::watcher
