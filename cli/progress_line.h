// Shows how far a long read has got, on a terminal only. The line is erased at the end.
#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include "common/files.h"
#include "common/text.h"
#include "common/timing.h"
#include "report/text/lines.h"

namespace ranktrace::cli {

class ProgressLine {
 public:
  ProgressLine(int descriptor, int64_t start)
      : descriptor_(descriptor),
        is_wanted_(isatty(descriptor) != 0 && common::environment("TERM") != "dumb"),
        next_time_(start + timing::kProgressDelay) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (is_shown_) common::write_all(descriptor_, kErase);
  }

  void update(size_t done, size_t total, int64_t now) {
    if (!is_wanted_ || now < next_time_) return;
    next_time_ = now + timing::kProgressInterval;
    is_shown_ = true;
    common::write_all(descriptor_, total == 0 ? fmt::format("{}{}looked at {} files", kErase,
                                                            report::kJobPrefix, done)
                                              : fmt::format("{}{}read {} of {} files", kErase,
                                                            report::kJobPrefix, done, total));
  }

 private:
  static constexpr std::string_view kErase = "\r\x1b[K";

  int descriptor_;
  bool is_wanted_;
  bool is_shown_ = false;
  int64_t next_time_;
};

}  // namespace ranktrace::cli
