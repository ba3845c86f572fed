// What a record says about the numbers in a rank's buffers: classes and digests, never the numbers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "common/hash.h"
#include "record/interpreter_format.h"
#include "record/vocabulary.h"

namespace ranktrace::record::format {

// Of an item that a rank changes in place, so that a copy may catch it half written.
template <typename Item>
uint32_t check_of(const Item& item) {
  return static_cast<uint32_t>(common::mix_bytes(0, &item, offsetof(Item, check))) | 1U;
}

inline constexpr int64_t kNoStep = INT64_MIN;

// A call, in enough detail to name it once it has left the ring.
struct KeptCall {
  uint64_t number;
  uint64_t group;
  uint64_t sequence;
  int64_t time;
  int64_t step;  // As the job labelled it, or `kNoStep`.
  uint64_t training_steps;
  Ref name;
  Ref site;
  Ref part;
  OperationKind kind;
  Runtime runtime;
  uint16_t reserved;
};

struct GroupPlace {
  uint64_t group;
  uint64_t sequence;
};

enum SpellFlag : uint8_t {
  kWasFinite = 1U << 0,      // Its source has had a finite input before.
  kOfGradients = 1U << 1,    // It began between a backward pass and an optimizer's step.
  kAfterInflow = 1U << 2,    // Shortly before, the rank got data that is not checked.
  kInWholeBuffer = 1U << 3,  // Else only samples were checked.
};

// The inputs from one source that were not finite, with no finite one between them. A source is a
// call site, and the part of the model that it serves. A spells entry is a table of these.
struct Spell {
  KeptCall first;
  uint64_t source;
  uint64_t count;
  uint64_t last_number;
  uint64_t last_sequence;
  uint64_t first_check;  // The rank's count of checks then, as are the next two.
  uint64_t last_check;
  uint64_t end_check;                // At the finite input that ended it; 0 until then.
  uint64_t scaler_updates;           // How many the rank had made at its start.
  std::array<GroupPlace, 6> before;  // The latest earlier collective of each recent group.
  Ref parameters;    // A text, by line: those whose gradients were in the first bad word.
  Finiteness found;  // In its first input.
  uint8_t flags;
  std::array<uint8_t, 6> reserved;
  uint32_t check;
};

// Each level has blocks of 16 times as many indices as the one below, and so reaches further back.
inline constexpr uint32_t kDigestLevels = 5;
inline constexpr uint32_t kIndexBitsOfLevel = 4;

// The sum of the digests in one block. A digests entry is a table of these, in no order.
struct DigestBlock {
  KeptCall first;
  uint64_t block;
  uint64_t last_sequence;
  uint64_t last_training_steps;
  uint32_t model;  // Among the group's replicated models, from 1. 0 for collectives' results.
  uint32_t level;
  uint32_t covered;  // A digest of what was added. Only blocks that agree in it are comparable.
  uint32_t digest;
  uint32_t reserved;
  uint32_t check;
};

// A parameters entry is a table of these.
struct Parameter {
  struct Digest {
    uint32_t index;  // The low bits of that in the model's digests; 0 if there is none.
    uint32_t digest;
  };

  uint64_t group;
  uint32_t model;
  Ref name;
  std::array<Digest, 4> latest;
  uint32_t reserved;
  uint32_t check;
};

// The values that a string variable has had at one call site's collectives. Only a variable that
// has changed gets one. A keys entry is a table of these.
struct KeyOrder {
  KeptCall first;
  uint64_t count;
  Ref variable;
  uint32_t depth;      // Of its frame, from the innermost.
  uint32_t unordered;  // A digest of the values between each two backward passes, in any order.
  uint32_t ordered;    // Of each value with its collective's sequence number.
  uint32_t reserved;
  uint32_t check;
};

struct Values {
  uint64_t checks;          // Of reductions' inputs.
  uint64_t scaler_updates;  // By torch's loss scaler, which makes one in each step.
  Ref spells;
  Ref results;  // Digests, as is the next.
  Ref replicas;
  Ref parameters;
  Ref keys;
  uint32_t reserved;
};

}  // namespace ranktrace::record::format
