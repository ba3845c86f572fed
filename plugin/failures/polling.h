// Tells a thread that gives up on its GPU's work, after asking about it again and again, from one
// that fails for a reason of its own while such work happens to be pending.
#pragma once

#include <cstdint>

#include "common/clock.h"
#include "common/timing.h"

namespace ranktrace::plugin {

class Polling {
 public:
  // The thread has asked whether work has ended.
  static void note_question() {
    const int64_t now = common::now();
    if (now - last_ > timing::kPollingPause) questions_ = 0;
    if (questions_ == 0) first_ = now;
    if (questions_ < kFewestQuestions) ++questions_;
    last_ = now;
  }

  // It has gone on to queue more.
  static void note_new_work() { questions_ = 0; }

  // A signal handler may call it.
  static bool has_lasted() {
    return questions_ == kFewestQuestions && last_ - first_ >= timing::kSettledWait / 2 &&
           common::now() - last_ <= timing::kPollingPause;
  }

 private:
  static constexpr int kFewestQuestions = 3;

  static inline thread_local int questions_ = 0;
  static inline thread_local int64_t first_ = 0;
  static inline thread_local int64_t last_ = 0;
};

}  // namespace ranktrace::plugin
