// Where the nodes of a job meet: an exchange for their messages, and a place for their answers.
#pragma once

#include "analysis/load/summary/summary.h"
#include "analysis/model/job.h"
#include "watcher/nodes/exchange/exchange.h"

namespace ranktrace::watcher {

class Venue {
 public:
  enum class Kind {
    shared_folder,   // RANKTRACE_DIR. The nodes are there from the start.
    working_folder,  // They come only on trouble, and a job that ends well leaves nothing behind.
    store,           // The job's TCPStore.
  };

  Venue(Kind kind, std::string job_folder) : kind_(kind), job_folder_(std::move(job_folder)) {}
  virtual ~Venue() = default;

  [[nodiscard]] bool is(Kind kind) const { return kind_ == kind; }

  // Whether only the job's user can read and write it. If not, it gets summaries in place of
  // records, and its word alone ends no job.
  [[nodiscard]] bool is_private() const { return kind_ != Kind::store; }

  // If it does not, what is to be said must be said while the ranks live.
  [[nodiscard]] bool outlives_ranks() const { return kind_ != Kind::store; }

  // Where the job's records are saved.
  [[nodiscard]] const std::string& job_folder() const { return job_folder_; }

  virtual nodes::Exchange& exchange() = 0;
  [[nodiscard]] virtual bool is_lost() const = 0;

  // These give this node's records to the leader. False if they could not.
  virtual bool publish(const analysis::Job& node, analysis::Extent extent, uint32_t round) = 0;
  virtual bool publish_last(const analysis::Job& node, uint32_t next_round) = 0;
  virtual void withdraw() {}

  // The job as the nodes' answers show it. With `live_folder`, this node's ranks are there in full.
  virtual analysis::Job gather(uint32_t round, const std::string* live_folder) = 0;

  // Sees to it that the job's folder has all that this node knows. False if that has failed.
  virtual bool keep(const std::string& /*live_folder*/, uint32_t /*round*/) { return true; }

  // What the leader has told its monitoring.
  virtual void share_outcome(std::string_view outcome) = 0;
  virtual std::string read_outcome() = 0;

  // Removes what was written only for the meeting's sake.
  virtual void discard() {}

 private:
  Kind kind_;
  std::string job_folder_;
};

}  // namespace ranktrace::watcher
