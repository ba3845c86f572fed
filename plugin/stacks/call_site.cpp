#include "plugin/stacks/call_site.h"

#include <bit>

#include "common/files.h"
#include "common/hash.h"
#include "plugin/python/api.h"
#include "plugin/stacks/backward.h"
#include "plugin/stacks/stacks.h"
#include "plugin/stacks/unwind.h"

// A known native stack is the list of its return addresses, each with its place on the stack. Every
// one is compared, so two callers of one helper are never confused. The first that differs leads to
// the next stack to try.
namespace ranktrace::plugin {
namespace {

constexpr size_t kMaxDepth = 16;

// A value in the intern table.
struct KnownStack {
  Ref site;
  uint16_t first_slot;
  uint16_t depth;  // Its hook's own return address has no slot: that is in the key.
};

class SlotStore {
 public:
  [[nodiscard]] bool has_room() const { return used_.load() + kMaxDepth <= slots_.size(); }

  [[nodiscard]] std::span<const ReturnSlot> of(const KnownStack& stack) const {
    return {&slots_[stack.first_slot], stack.depth - size_t{1}};
  }

  std::optional<KnownStack> add(Ref site, std::span<const ReturnSlot> outer) {
    const size_t first = used_.fetch_add(outer.size());
    if (first + kMaxDepth > slots_.size()) return std::nullopt;
    std::copy(outer.begin(), outer.end(), &slots_[first]);
    return KnownStack{site, static_cast<uint16_t>(first), static_cast<uint16_t>(outer.size() + 1)};
  }

 private:
  std::atomic<size_t> used_ = 0;
  std::array<ReturnSlot, UINT16_MAX> slots_{};
};

// Apart, so that launch sites cannot crowd out those of operations.
constinit SlotStore routine_slots;
constinit SlotStore spare_slots;

SlotStore& slots_for(Priority priority) {
  return priority == Priority::spare ? spare_slots : routine_slots;
}

[[gnu::noinline]] Ref learn(Session& session, Caller caller, uint64_t key, Priority priority) {
  InternTable& known = session.stacks(priority);
  // With no room to remember it, every call would unwind, which costs more than the site is worth.
  if (!slots_for(priority).has_room() || known.claim(key) == nullptr) {
    record::shared(session.header().dropped.entries).fetch_add(1);
    return 0;
  }
  const common::KeepErrno keep;
  std::array<ReturnSlot, kMaxDepth> slots{};
  const size_t found = capture_return_slots(caller.return_address, slots);
  std::array<void*, kMaxDepth> addresses{caller.return_address};
  size_t depth = 1;
  for (; depth < found && slots[depth].slot != nullptr; ++depth) {
    addresses[depth] = slots[depth].address;
  }
  const Ref site = intern_stack(session, {addresses.data(), depth}, {}, priority);
  if (const auto stack = slots_for(priority).add(site, {&slots[1], depth - 1})) {
    known.set(key, std::bit_cast<uint64_t>(*stack));
  }
  return site;
}

Ref native_site(Session& session, Caller caller, Priority priority) {
  InternTable& known = session.stacks(priority);
  uint64_t key = common::mix(common::mix(2, caller.frame), caller.return_address);
  while (const uint64_t value = known.find(key)) {
    const auto stack = std::bit_cast<KnownStack>(value);
    const auto slots = slots_for(priority).of(stack);
    // In order: only the frames within it prove that a slot is still on the stack.
    auto other = slots.begin();
    while (other != slots.end() && *other->slot == other->address) ++other;
    if (other == slots.end()) return stack.site;
    key = common::mix(common::mix(key, other->slot), *other->slot);
  }
  return learn(session, caller, key, priority);
}

[[gnu::noinline]] Ref python_or_native_site(Session& session, Caller caller, Priority priority) {
  python::Frames python;
  if (priority == Priority::spare) python.limit = kMaxDepth;
  python::capture(python);
  if (const Ref backward = backward_site_of_thread()) {
    return python.count == 0 ? backward : intern_stack_within(session, python, backward, priority);
  }
  return python.count > 0 ? intern_stack(session, {}, python, priority)
                          : native_site(session, caller, priority);
}

}  // namespace

Ref call_site(Session& session, Caller caller, Priority priority) {
  return python::api() == nullptr ? native_site(session, caller, priority)
                                  : python_or_native_site(session, caller, priority);
}

}  // namespace ranktrace::plugin
