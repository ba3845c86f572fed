// Where a running job's records live on a node, and how its ranks and its watcher meet there.
// A signal handler may call everything here.
//
//   ROOT/                    private to one user; locked to join or close an attempt
//     pid-PID                a link to the record of that process
//     wrapper-PID-TICKS      that process has started a rank, and is none itself
//     starter-PID            a link to the attempt in which that process has presumed ranks
//     KEY.TIME/              one attempt
//       rank-N.rec, worker-PID.rec
//       presumed-...rec      see presumed_records.h
//       rank-N.reply         the watcher's text for a failing rank
//       rank-N.answer-REF    and for an exception that a rank has caught
//       shared               a link to the folder for the job's records, if it has several nodes
//       lingering            the ranks are gone, and the watcher still waits for other nodes
//       bell                 a FIFO that the watcher holds open
#pragma once

#include <sys/types.h>

#include <span>
#include <string_view>

#include "common/clock.h"
#include "common/files.h"
#include "common/text.h"
#include "common/timing.h"
#include "record/format.h"
#include "record/raw_memory.h"

namespace ranktrace::record {

inline constexpr std::string_view kRecordSuffix = ".rec";

// `ranktrace run` names a folder here. Attempts link themselves into it and leave their verdicts.
inline constexpr const char* kRunVariable = "RANKTRACE_RUN";

// The watcher inherits the bell as this descriptor.
inline constexpr int kBellDescriptor = 3;

common::Path live_root();

// False, with errno set, unless the root is this user's alone, and in no other user's folder.
bool is_private_root(const common::Path& root);

// The same, after creating it if needed.
bool prepare_live_root(const common::Path& root);

inline common::File lock_live_root(std::string_view root) {
  return common::lock_path(common::Path::of(root).c_str(), timing::kLiveRootLock);
}

inline common::Path pid_link(std::string_view root, pid_t pid) {
  return common::Path::of(root, "/pid-", pid);
}
inline constexpr std::string_view kWrapperPrefix = "wrapper-";

inline common::Path wrapper_mark(std::string_view root, pid_t pid, uint64_t start_ticks) {
  return common::Path::of(root, '/', kWrapperPrefix, pid, '-', start_ticks);
}

inline common::Path rank_record_path(std::string_view folder, int rank) {
  return common::Path::of(folder, "/rank-", rank, kRecordSuffix);
}
inline common::Path reply_path(std::string_view folder, int rank) {
  return common::Path::of(folder, "/rank-", rank, ".reply");
}
inline common::Path answer_path(std::string_view folder, int rank, format::Ref error) {
  return common::Path::of(folder, "/rank-", rank, ".answer-", error);
}
inline common::Path bell_path(std::string_view folder) { return common::Path::of(folder, "/bell"); }

inline common::Path shared_link(std::string_view folder) {
  return common::Path::of(folder, "/shared");
}

inline common::Path lingering_mark(std::string_view folder) {
  return common::Path::of(folder, "/lingering");
}

// Empty if there is no such link.
common::Path read_link(const common::Path& link);

// True for a frozen watcher too.
bool has_watcher(std::string_view folder);

// Asks the watcher to look at the records again.
void ring_bell(std::string_view folder);

// The header, the control page and the groups of a live record, to be read or marked by another
// process.
class LiveHeader {
 public:
  explicit LiveHeader(const common::Path& path);
  LiveHeader(const LiveHeader&) = delete;
  LiveHeader& operator=(const LiveHeader&) = delete;
  ~LiveHeader();

  explicit operator bool() const { return header_ != nullptr; }
  format::Header* operator->() const { return header_; }
  format::Header& operator*() const { return *header_; }
  [[nodiscard]] format::Control& control() const { return *control_; }
  [[nodiscard]] std::span<const format::Group> groups() const { return groups_; }

 private:
  format::Header* header_ = nullptr;
  format::Control* control_ = nullptr;
  std::span<const format::Group> groups_;
  std::span<char> mapping_;
};

template <typename Visit>
void for_each_rank(const common::Path& folder, Visit visit) {
  common::for_each_name(folder.c_str(), [&](std::string_view name) {
    if (name.starts_with("rank-") && name.ends_with(kRecordSuffix))
      visit(LiveHeader(common::Path::of(folder, '/', name)));
  });
}

// Saves a sealed copy of one record, or of all in the folder. False, with errno set, on failure.
// Of a rank that ended well, it keeps the history that the job's size affords.
bool save_record(const common::Path& record, std::string_view save_folder,
                 Unwinder* unwinder = nullptr, uint32_t round = 0);
bool save_records(std::string_view folder, std::string_view save_folder,
                  Unwinder* unwinder = nullptr, uint32_t round = 0);

}  // namespace ranktrace::record
