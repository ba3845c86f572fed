#include "record/raw_memory.h"

#include <algorithm>
#include <cstring>

#include "record/sections.h"

namespace ranktrace::record {
namespace {

format::MachineState head_of(std::span<char> machine_state) {
  return item_from<format::MachineState>({machine_state.data(), machine_state.size()});
}

bool is_raw(std::span<char> machine_state) { return head_of(machine_state).register_count != 0; }

}  // namespace

FramesInPlace::FramesInPlace(std::span<char> machine_state) {
  const format::MachineState raw = head_of(machine_state);
  const format::MachineState kept{.program_counter = raw.program_counter,
                                  .module_count = raw.module_count};
  std::memcpy(machine_state.data(), &kept, std::min(sizeof kept, machine_state.size()));
  const size_t head_size = sizeof kept + size_t{raw.module_count} * sizeof(format::Ref);
  room_ = machine_state.subspan(std::min(head_size, machine_state.size()));
  std::ranges::fill(room_, 0);
}

void FramesInPlace::add(uint64_t address, bool is_return_address) {
  const uint64_t frame =
      address | format::kIsFrame | (is_return_address ? format::kIsReturnAddress : 0);
  if (room_.size() < sizeof frame) return;
  std::memcpy(room_.data(), &frame, sizeof frame);
  room_ = room_.subspan(sizeof frame);
}

void remove_raw_memory(std::span<char> arena, Unwinder* unwinder) {
  const std::string_view bytes(arena.data(), arena.size());
  for_each_entry(bytes, [&](format::Ref ref, format::Entry entry) {
    const std::span<char> rest = arena.subspan(ref + sizeof entry);
    const std::span<char> payload = rest.first(std::min<size_t>(entry.size, rest.size()));
    if (entry.kind != format::EntryKind::machine_state || !is_raw(payload)) return;
    if (unwinder != nullptr) unwinder->replace_by_frames(bytes, ref, payload);
    if (is_raw(payload)) FramesInPlace{payload};
  });
}

}  // namespace ranktrace::record
