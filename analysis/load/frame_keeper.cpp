#include "analysis/load/frame_keeper.h"

#include <map>

#include "analysis/load/records/arena.h"
#include "analysis/symbols/resolved.h"
#include "analysis/symbols/unwinder.h"
#include "common/hash.h"

namespace ranktrace::analysis {
namespace {

std::vector<UnwoundFrame> frames_of(std::string_view arena, format::Ref entry) {
  std::vector<UnwoundFrame> frames;
  try {
    StackPool pool;
    LaterParts later;
    std::set<std::string> problems;
    for (const NativeFrame& frame :
         unwind(*Arena(arena, pool, later).machine_state(entry), problems))
      frames.push_back(
          {frame.module ? frame.module->bias + frame.address : 0, frame.is_return_address});
  } catch (const record::ReadError&) {
    frames.clear();  // A snapshot may be copied while its rank writes it.
  }
  return frames;
}

class FrameKeeper final : public record::Unwinder {
 public:
  void replace_by_frames(std::string_view arena, format::Ref entry,
                         std::span<char> machine_state) override {
    constexpr size_t kMaxKnown = 1024;
    if (known_.size() == kMaxKnown) known_.clear();
    const auto [known, is_new] =
        known_.try_emplace(common::mix_bytes(0, machine_state.data(), machine_state.size()));
    if (is_new) known->second = frames_of(arena, entry);
    record::FramesInPlace in_place(machine_state);
    for (const UnwoundFrame& frame : known->second)
      in_place.add(frame.address, frame.is_return_address);
  }

 private:
  std::map<uint64_t, std::vector<UnwoundFrame>> known_;
};

}  // namespace

record::Unwinder* frame_keeper() {
  thread_local FrameKeeper keeper;
  return &keeper;
}

}  // namespace ranktrace::analysis
