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

std::string to_text(const Outcome& outcome);

// Nothing if it is damaged. It may have come from anybody, so its lines are made printable.
std::optional<Outcome> outcome_from(std::string_view text);

}  // namespace ranktrace::watcher
