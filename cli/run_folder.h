// How `ranktrace run` learns of its job's attempts and gets their verdicts. Ranks link each
// attempt's live folder here, and each watcher leaves its last words beside the link instead of
// printing them.
#pragma once

#include <map>
#include <string>

#include "common/files.h"

namespace ranktrace::cli {

class RunFolder {
 public:
  // Does nothing if the folder cannot be made: the ranks will say so.
  RunFolder();
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  [[nodiscard]] const std::string& path() const { return path_; }

  // While the launcher runs: prints the verdicts of attempts that it has evidently survived.
  void print_older_verdicts();

  // After it: waits for the watchers, does the work of any that are gone, and prints the rest.
  void finish(bool launcher_failed);

  [[nodiscard]] bool was_ended_on_hang() const;

 private:
  struct Handed {
    std::string text;
    int64_t time = 0;
    bool is_printed = false;
  };

  void collect();

  std::string path_;
  common::File lock_;
  std::map<std::string, Handed> verdicts_;
};

}  // namespace ranktrace::cli
