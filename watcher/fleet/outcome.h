// What is known of a job's fate, in the form that its nodes pass on to each other.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/rules/finding.h"

namespace ranktrace::watcher {

struct Outcome {
  analysis::Kind kind = analysis::Kind::healthy;
  std::vector<int> culprits;
  std::optional<int64_t> step;
  bool is_notice = false;   // Of a long wait, which may yet end.
  bool has_failed = false;  // A rank has, so the job will not be healthy again.
  std::string text;         // Without the log's prefix. Empty if nothing is to be said.

  bool operator==(const Outcome&) const = default;

  // Whether it is the same verdict, whatever its wording.
  [[nodiscard]] bool agrees_with(const Outcome& other) const {
    return kind == other.kind && culprits == other.culprits;
  }

  // As many whole lines of the text as Kubernetes keeps.
  [[nodiscard]] std::string message() const;
};

bool write_outcome(const std::string& path, const Outcome& outcome);

// Nothing if the file is missing or damaged.
std::optional<Outcome> read_outcome(const std::string& path);

}  // namespace ranktrace::watcher
