// A fixed-size, insert-only map from hashes to values, without locks. Zeroed memory is an empty
// one.
#pragma once

#include <array>
#include <cstdint>

#include "record/live/writer.h"

namespace ranktrace::plugin {

class InternTable {
 public:
  // 0 if the key is absent.
  uint64_t find(uint64_t key) {
    key |= kUsed;
    for (size_t probe = 0; probe < kProbes; ++probe) {
      Slot& slot = slots_[(key + probe) % kSlots];
      const uint64_t held = record::shared(slot.key).load(std::memory_order_acquire);
      if (held == key) [[likely]] {
        return record::shared(slot.value).load(std::memory_order_acquire);
      }
      if (held == 0) break;
    }
    return 0;
  }

  // The key's value, which starts as 0. Null when the table is too full.
  uint64_t* claim(uint64_t key) {
    key |= kUsed;
    for (size_t probe = 0; probe < kProbes; ++probe) {
      Slot& slot = slots_[(key + probe) % kSlots];
      uint64_t held = record::shared(slot.key).load(std::memory_order_acquire);
      if (held == 0 && record::shared(slot.key).compare_exchange_strong(held, key)) held = key;
      if (held == key) return &slot.value;
    }
    return nullptr;
  }

  void set(uint64_t key, uint64_t value) {
    if (uint64_t* slot = claim(key)) record::shared(*slot).store(value, std::memory_order_release);
  }

  // The key's entry, which `make` adds to the record if it is new. Racing threads may both add it.
  template <typename Make>
  record::format::Ref intern(uint64_t key, Make make) {
    const uint64_t known = find(key);
    return known != 0 ? static_cast<record::format::Ref>(known) : add(key, make);
  }

 private:
  // Apart, so that the usual case pays neither for its registers nor for its stack.
  template <typename Make>
  [[gnu::cold, gnu::noinline]] record::format::Ref add(uint64_t key, Make& make) {
    const record::format::Ref made = make();
    if (made != 0) set(key, made);
    return made;
  }

  static constexpr size_t kSlots = 32768;
  static constexpr size_t kProbes = 64;
  static constexpr uint64_t kUsed = 1ULL << 63;

  struct Slot {
    uint64_t key;
    uint64_t value;
  };
  std::array<Slot, kSlots> slots_;
};

}  // namespace ranktrace::plugin
