// The findings about the numbers in the ranks' buffers.
#pragma once

#include "analysis/model/record.h"

namespace ranktrace::analysis::found {

// The first reduction whose input was not finite, of those from which the job did not recover.
struct BadInput {
  // Why nobody is blamed.
  enum class Doubt { none, all_at_once, peers_unchecked, several_collectives, sender_unchecked };

  const Spell* spell = nullptr;  // The witness's.
  Doubt doubt = Doubt::none;
  RankSet bad;   // In that reduction, or with `several_collectives` in any of them.
  RankSet good;  // Its other members, as are the next.
  RankSet unchecked;
  const Record* failed_rank = nullptr;  // The first whose failure it explains.
  RankSet failed;
};

// Digests that must be equal differ: of a collective's result, or of the replicas of a model.
struct Drift {
  const DigestBlock* first = nullptr;  // The witness's.
  RankSet compared;
  std::optional<uint64_t> equal_until;  // After so many training steps, replicas were still equal.
  std::vector<std::string> parameters;  // Those that differ in the end.
  size_t parameter_count = 0;           // Of the model.

  [[nodiscard]] bool is_of_replicas() const { return first->model != 0; }
};

struct SwappedKeys {
  const KeyOrder* keys = nullptr;
  RankSet compared;
};

}  // namespace ranktrace::analysis::found
