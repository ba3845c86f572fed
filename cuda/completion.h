// Follows work on a stream to its end, with a pooled event that the monitor thread polls.
#pragma once

#include <optional>
#include <span>

#include "cuda/abi.h"
#include "record/vocabulary.h"

namespace ranktrace::cuda {

// Gets an operation's number and its new state, on any thread.
using Advance = void (*)(uint64_t operation, record::State state);

// A reset destroys a context's events and keeps its handle, but changes its id.
struct Owner {
  Context handle;
  unsigned long long id;

  bool operator==(const Owner&) const = default;
};

// For a loaded driver.
std::optional<Owner> owner_of(Context context);

// Whether work given to the stream goes into a graph.
bool is_capturing(Stream stream);

// Equal for the streams of one capture. 0 outside a capture, and before CUDA 12.3.
uint32_t capture_on(Stream stream);

// The first event on a stream that the GPU has not reached, with its first operation.
struct Front {
  uint64_t operation;
  Advance advance;
};

// Runs on the monitor thread after each look at the events. The oldest front comes first.
using Observer = void (*)(std::span<const Front> fronts);
void set_observer(Observer observer);

// What the driver says about a stream. It holds for the length of one call of the job.
class Track {
 public:
  // A caller that has just ruled out a capture saves a driver call.
  explicit Track(Stream stream, bool may_be_captured = true);

  // Puts one event on the stream for these operations, which must be at least one. Each becomes
  // captured or untracked at once, or else posted and later completed, failed or untracked.
  void follow(std::span<const uint64_t> operations, Advance advance) const;

  [[nodiscard]] uint32_t graph() const { return is_captured_ ? capture_on(stream_) : 0; }
  [[nodiscard]] Stream stream() const { return stream_; }
  [[nodiscard]] Owner owner() const { return owner_; }
  [[nodiscard]] bool is_captured() const { return is_captured_; }

 private:
  [[nodiscard]] bool post(std::span<const uint64_t> operations, Advance advance) const;

  Stream stream_;
  Owner owner_{};  // Null if the stream cannot be followed.
  bool is_captured_ = false;
};

// Not 0, and equal for one stream. `context` is that which a default stream's handle stands for.
uint32_t stream_id(Stream stream, Context context);

// Brings all states up to date, unless the driver takes long.
void settle();

// Settles, gives up on the rest and destroys all events. Call it before their context may go.
void release_events();

}  // namespace ranktrace::cuda
