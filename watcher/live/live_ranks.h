// The ranks of one attempt on this node, as their headers and /proc show them.
#pragma once

#include <map>
#include <optional>

#include "record/live/live_folder.h"
#include "watcher/live/gpu_listener.h"

namespace ranktrace::watcher {

class LiveRanks {
 public:
  explicit LiveRanks(std::string folder) : folder_(std::move(folder)) {}

  struct Rank {
    explicit Rank(const common::Path& path) : header(path) {}

    [[nodiscard]] bool is_waiting() const { return header->reports_wanted != reports_answered; }

    // Sets `waiting_since`. False if it was set already.
    bool note_wait() {
      if (waiting_since != 0) return false;
      waiting_since = common::now();
      return true;
    }

    record::LiveHeader header;
    uint32_t reports_answered = 0;
    record::format::Ref question_answered = 0;
    int64_t waiting_since = 0;
    size_t xids_noted = 0;
    uint64_t operations_seen = 0;
    int64_t quiet_since = common::now();
  };

  // Picks up new ranks and presumed ones, which it returns, and notes deaths that nobody has
  // reported. Of the presumed ones it follows only that, and whether they fail.
  std::vector<Rank*> update();
  void note_death(pid_t pid, int64_t time);
  void note_launcher_death(int64_t time);

  [[nodiscard]] const record::format::Identity* identity() const;
  [[nodiscard]] bool all_dead() const;
  [[nodiscard]] bool expects_more_ranks() const;

  [[nodiscard]] bool has_ranks_elsewhere() const;

  // Whether the latest rank came so recently that more may follow.
  [[nodiscard]] bool is_still_filling() const;

  // Whether it has ranks elsewhere, and a place at which to meet them.
  [[nodiscard]] bool is_part_of_meeting() const;

  // Writes it into every rank's record, and those of ranks that come later.
  void note_meeting(record::format::Meeting meeting);
  void note_store_loss(record::format::StoreLoss loss);

  // Changes whenever a rank names the job's store. 0 until then.
  [[nodiscard]] record::format::Ref store_note() const;

  // Whether a rank waits for its report, or has ended in any other way than with status 0.
  [[nodiscard]] bool has_failure() const;

  // Whether any rank has failed, given up, finalized or ended.
  [[nodiscard]] bool has_events() const;

  // Whether two ranks have made equally many collectives on a group, and not the same ones. It is
  // only a hint, at next to no cost.
  [[nodiscard]] bool seems_mismatched() const;

  // Of the live ranks that have made no operation for `limit`, the shortest such time; else 0.
  [[nodiscard]] int64_t newest_quiet(int64_t limit) const;

  std::map<int, Rank>& by_number() { return ranks_; }

 private:
  void update_presumed(std::vector<Rank*>& added);
  void exchange_gpu_news();

  std::string folder_;
  std::optional<record::format::Meeting> meeting_;
  int64_t last_arrival_ = 0;
  std::map<int, Rank> ranks_;
  std::map<pid_t, Rank> presumed_;
  std::map<std::string, GpuListener> gpus_;  // By bus id.
};

}  // namespace ranktrace::watcher
