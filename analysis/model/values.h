// What a record says about the numbers in its rank's buffers; see record/value_format.h.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/model/operation.h"

namespace ranktrace::analysis {

// Its operation has only a number, a place in its group, a start, a name, a site and a part.
struct KeptCall {
  Operation operation;
  std::optional<int64_t> step;
  uint64_t training_steps = 0;
};

struct Spell {
  KeptCall first;
  uint64_t count = 0;
  uint64_t last_sequence = 0;
  uint64_t first_check = 0;
  uint64_t last_check = 0;
  uint64_t end_check = 0;
  uint64_t scaler_updates = 0;
  std::vector<format::GroupPlace> before;
  std::vector<std::string> parameters;
  record::Finiteness found = record::Finiteness::nan;
  uint8_t flags = 0;

  [[nodiscard]] bool has(format::SpellFlag flag) const { return (flags & flag) != 0; }
  [[nodiscard]] bool has_ended() const { return end_check != 0; }
};

struct DigestBlock {
  KeptCall first;
  uint64_t block = 0;
  uint64_t last_sequence = 0;
  uint64_t last_training_steps = 0;
  uint32_t model = 0;
  uint32_t level = 0;
  uint32_t covered = 0;
  uint32_t digest = 0;
};

struct Parameter {
  uint64_t group = 0;
  uint32_t model = 0;
  std::string name;
  decltype(format::Parameter::latest) latest{};
};

struct KeyOrder {
  KeptCall first;
  uint64_t count = 0;
  std::string variable;
  uint32_t depth = 0;
  uint32_t unordered = 0;
  uint32_t ordered = 0;
};

struct Values {
  uint64_t checks = 0;
  uint64_t scaler_updates = 0;
  std::vector<Spell> spells;  // The oldest first.
  std::vector<DigestBlock> digests;
  std::vector<Parameter> parameters;
  std::vector<KeyOrder> keys;
};

}  // namespace ranktrace::analysis
