// ranktrace watch: one process for each attempt on a node, which ends with its last rank.
#include <sys/prctl.h>

#include <csignal>

#include "common/output.h"
#include "common/process.h"
#include "common/settings.h"
#include "common/timing.h"
#include "record/live/presumed_records.h"
#include "watcher/attempt.h"
#include "watcher/cleanup.h"
#include "watcher/handover.h"
#include "watcher/launcher_log.h"
#include "watcher/live/events.h"
#include "watcher/live/review_schedule.h"
#include "watcher/watch.h"

namespace ranktrace::watcher {
namespace {

constexpr int kLauncherTag = -1;

// The rank's descriptors would keep its connections and its launcher's pipes open.
void shed_inheritance() {
  std::vector<int> inherited;
  common::for_each_name("/proc/self/fd", [&](std::string_view name) {
    inherited.push_back(static_cast<int>(common::parse_unsigned(name).value_or(0)));
  });
  for (const int descriptor : inherited) {
    if (descriptor > record::kBellDescriptor) close(descriptor);
  }
  const int nothing = open("/dev/null", O_RDWR);
  dup2(nothing, STDIN_FILENO);
  dup2(nothing, STDOUT_FILENO);
  if (nothing > record::kBellDescriptor) close(nothing);
  (void)!chdir("/");
  prctl(PR_SET_NAME, "ranktrace-watch");

  // A scheduler signals every process of a job, and the verdict on that is still to be given.
  for (const int number : {SIGHUP, SIGINT, SIGTERM, SIGPIPE, SIGUSR1, SIGUSR2, SIGXFSZ})
    signal(number, SIG_IGN);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

class Watcher {
 public:
  explicit Watcher(const std::string& folder) : attempt_(folder) {}

  void run() {
    take_new_ranks();
    if (attempt_.ranks().identity() == nullptr) return;
    const record::format::Identity identity = *attempt_.ranks().identity();
    launcher_ = outer_launcher(identity);
    const auto status = common::process_status(launcher_);
    launcher_start_ = status ? status->start_ticks : 0;
    events_.watch_process(launcher_, kLauncherTag);
    const bool launcher_overwrites = adopt_launcher_stderr(identity);

    while (!is_over()) step();
    say(attempt_.meet_other_nodes());
    const bool under_run = is_under_run();
    const report::Text text = attempt_.conclude(under_run || (launcher_overwrites && has_printed_));
    if (!text.empty() && !hand_to_run(attempt_.folder(), text)) {
      if (launcher_overwrites)
        common::wait_until(timing::kLauncherLastOutput, [&] { return !launcher_lives(); });
      common::write_on_new_line(STDERR_FILENO, text.plain());
    }
    tidy_up();
  }

 private:
  [[nodiscard]] bool launcher_lives() const { return common::is_alive(launcher_, launcher_start_); }

  void tidy_up() {
    const std::string root(common::folder_of(attempt_.folder()));
    {
      const common::File lock = record::lock_live_root(root);
      attempt_.remove();
      if (lock) record::remove_abandoned_folders(common::Path::of(root));
    }
    close(record::kBellDescriptor);  // Nobody need wait for the rest.
    const uint64_t days = common::days_of(common::setting::kKeepDays);
    tidy_live_root(root, days);
    if (!attempt_.saved_folder().empty()) remove_old_jobs(attempt_.saved_folder(), days);
  }

  void say(const report::Text& text) {
    common::write_on_new_line(STDERR_FILENO, text.plain());
    has_printed_ = has_printed_ || !text.empty();
    attempt_.act_on_hang();
  }

  void take_new_ranks() {
    for (const LiveRanks::Rank* rank : attempt_.ranks().update()) {
      const auto& identity = rank->header->identity;
      if (!events_.watch_process(identity.pid, identity.pid) && errno == ENOSYS)
        idle_time_ = timing::kWatcherTickWithoutPidfd;
    }
  }

  bool is_over() {
    if (!attempt_.ranks().all_dead()) last_life_ = common::now();
    return attempt_.ranks().all_dead() &&
           (!attempt_.ranks().expects_more_ranks() || !launcher_lives() ||
            common::now() - last_life_ > timing::kLateRank);
  }

  void step() {
    const int64_t limit = is_holding_ranks_ ? timing::kWatcherTickWhileHolding : idle_time_;
    for (const int tag : events_.wait(limit)) {
      if (tag == kLauncherTag) {
        attempt_.ranks().note_launcher_death(common::now());
      } else {
        attempt_.ranks().note_death(tag, common::now());
      }
    }
    take_new_ranks();
    say(attempt_.meet_other_nodes());
    is_holding_ranks_ = attempt_.answer_ranks();
    attempt_.refresh_metrics();
    if (is_over() || !schedule_.is_due(attempt_.ranks().has_events(),
                                       attempt_.ranks().newest_quiet(timing::kQuietRank),
                                       attempt_.ranks().seems_mismatched()))
      return;

    const int64_t start = common::read_clock(CLOCK_THREAD_CPUTIME_ID);
    const report::Text text = attempt_.review();
    // Symbolizing for something that is printed is no running cost.
    schedule_.note_review(text.empty() ? common::read_clock(CLOCK_THREAD_CPUTIME_ID) - start : 0);
    say(text);
  }

  Attempt attempt_;
  Events events_;
  pid_t launcher_ = 0;
  uint64_t launcher_start_ = 0;
  int64_t idle_time_ = timing::kWatcherTick;
  int64_t last_life_ = common::now();
  ReviewSchedule schedule_;
  bool is_holding_ranks_ = false;
  bool has_printed_ = false;
};

}  // namespace

void watch(const std::string& folder) {
  shed_inheritance();
  Watcher(folder).run();
}

}  // namespace ranktrace::watcher
