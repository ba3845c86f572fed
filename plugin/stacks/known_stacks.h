// Recognizes a native stack that has been unwound before. A known stack is the list of its return
// addresses, each with its place on the stack. Every one is compared, so two callers of one helper
// are never confused. The first that differs leads to the next stack to try.
#pragma once

#include <bit>

#include "common/hash.h"
#include "plugin/intern_table.h"
#include "plugin/stacks/module_epoch.h"
#include "plugin/stacks/unwind.h"

namespace ranktrace::plugin {

// Where a hook was called from. Use it in the exported function itself.
#define RANKTRACE_CALLER \
  ::ranktrace::plugin::Caller { __builtin_return_address(0), __builtin_dwarf_cfa() }

struct Caller {
  void* return_address;
  const void* frame;
};

// The slots are here, and the keys in a table of the session.
class KnownStacks {
 public:
  // The value of the calling thread's stack, or else what `learn` makes of the key for it.
  template <typename Learn>
  uint32_t recognize(InternTable& table, uint64_t seed, Caller caller, Learn learn) const {
    uint64_t key =
        common::mix(common::mix(seed + module_epoch(), caller.frame), caller.return_address);
    while (const uint64_t found = table.find(key)) {
      const auto stack = std::bit_cast<Entry>(found);
      const std::span slots(&slots_[stack.first_slot], stack.depth - size_t{1});
      // In order: only the frames within it prove that a slot is still on the stack.
      auto other = slots.begin();
      while (other != slots.end() && *other->slot == other->address) ++other;
      if (other == slots.end()) return stack.value;
      key = common::mix(common::mix(key, other->slot), *other->slot);
    }
    return learn(key);
  }

  [[nodiscard]] bool has_room_for(size_t depth) const {
    return used_.load() + depth <= slots_.size();
  }

  // The first of the frames is the hook's own return address, which is in the key.
  void remember(InternTable& table, uint64_t key, uint32_t value,
                std::span<const ReturnSlot> frames) {
    if (frames.empty() || !has_room_for(frames.size()) || table.claim(key) == nullptr) return;
    const size_t first = used_.fetch_add(frames.size() - 1);
    if (first + frames.size() > slots_.size()) return;
    std::copy(frames.begin() + 1, frames.end(), &slots_[first]);
    table.set(key, std::bit_cast<uint64_t>(Entry{value, static_cast<uint16_t>(first),
                                                 static_cast<uint16_t>(frames.size())}));
  }

 private:
  struct Entry {
    uint32_t value;
    uint16_t first_slot;
    uint16_t depth;
  };

  std::atomic<size_t> used_ = 0;
  std::array<ReturnSlot, UINT16_MAX> slots_{};
};

}  // namespace ranktrace::plugin
