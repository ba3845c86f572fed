// Writes one process's record, which is valid at every instant. After `create`, nothing here takes
// a lock, allocates or makes a system call, so any thread or signal handler may call it.
#pragma once

#include <atomic>
#include <span>
#include <string_view>

#include "record/format.h"

namespace ranktrace::record {

template <typename Field>
std::atomic_ref<Field> shared(Field& field) {
  return std::atomic_ref<Field>(field);
}

struct Capacity {
  uint32_t operations = 4096;  // A power of two.
  uint32_t groups = 1024;
  uint32_t throws = 1024;
  uint32_t arena_bytes = 2560U << 10;
};

// Launch sites are countless and seldom needed, so they get three tenths of the arena at most. Its
// last fifth is kept for the error that ends the rank.
enum class Priority { spare, routine, failure };

class Writer {
 public:
  // Reserves every block at once, since a full disk would otherwise raise SIGBUS in the job.
  // False, with errno set, on failure.
  bool create(const char* path, const format::Identity& identity, const Capacity& capacity = {});

  // Writes to the live record of another process, beside its own writer. Only the arena and the
  // header are safe to share.
  bool attach(const char* path);

  // A rank never closes its record: another thread may be writing to it.
  void close();

  [[nodiscard]] format::Header& header() const { return *header_; }
  [[nodiscard]] format::Control& control() const { return *control_; }
  [[nodiscard]] std::span<char> file() const { return file_; }
  [[nodiscard]] uint32_t arena_size() const { return static_cast<uint32_t>(arena_.size()); }
  [[nodiscard]] uint32_t arena_used() const { return shared(header_->arena_used).load(); }
  [[nodiscard]] uint64_t position() const { return shared(header_->operation_count).load(); }

  struct Allocation {
    format::Ref ref = 0;  // 0 when the arena is full.
    char* bytes = nullptr;
  };
  Allocation allocate(format::EntryKind kind, size_t size, Priority priority);
  format::Ref add_bytes(format::EntryKind kind, const void* data, size_t size, Priority priority);
  format::Ref add_text(std::string_view text, Priority priority);
  format::Ref add_members(std::span<const int32_t> ranks);

  template <typename Payload>
  format::Ref add(format::EntryKind kind, const Payload& payload, Priority priority) {
    return add_bytes(kind, &payload, sizeof payload, priority);
  }

  // The payload of an entry that this writer made.
  [[nodiscard]] std::span<const char> entry(format::Ref ref) const;

  // The same, to be changed in place. Null for no entry.
  template <typename Payload>
  [[nodiscard]] Payload* edit(format::Ref ref) const {
    return ref == 0 ? nullptr : reinterpret_cast<Payload*>(&arena_[ref + sizeof(format::Entry)]);
  }

  // The table to which `ref` leads, made at the first call. Null if the arena has no room for it.
  // Only one thread at a time may ask for it.
  template <typename Table>
  Table* table(format::Ref& ref, format::EntryKind kind) {
    if (ref == 0) shared(ref).store(allocate(kind, sizeof(Table), Priority::routine).ref);
    return edit<Table>(ref);
  }

  // Lists an Error entry among the rank's errors.
  void list_error(format::Ref error, bool fatal);

  // A step without operations gives its place to the next.
  void label_step(int64_t step);

  // Null when the table is full. The slot of a freed group is reused once no other is left.
  format::Group* add_group(const format::Group& group);
  format::ThrowSite* add_throw_site();

  [[nodiscard]] format::Group* find_group(uint64_t id) const;

  // Commits the operation and returns its number. `parent` is that of the enclosing one, or 0.
  // It goes field by field, so that the caller's operation never has to be put together in memory.
  [[gnu::always_inline]] uint64_t add_operation(const format::Operation& operation,
                                                uint64_t parent = 0) {
    const uint64_t number = shared(header_->operation_count).fetch_add(1) + 1;
    format::Operation& slot = slot_of(number);
    shared(slot.number).store(0, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    slot.group = operation.group;
    slot.sequence = operation.sequence;
    slot.start_time = operation.start_time;
    slot.end_time = operation.end_time;
    slot.tag = operation.tag;
    slot.name = operation.name;
    slot.site = operation.site;
    slot.handling = operation.handling;
    slot.thread = operation.thread;
    slot.parent_distance = parent == 0 ? 0 : static_cast<uint32_t>(number - parent);
    slot.state = operation.state;
    slot.runtime = operation.runtime;
    slot.start_on_gpu = operation.start_on_gpu;
    slot.stream = operation.stream;
    slot.graph = operation.graph;
    slot.gpu_start_time = operation.gpu_start_time;
    slot.launches = operation.launches;
    slot.replay = operation.replay;
    slot.captured_at = operation.captured_at;
    slot.part = operation.part;
    slot.earlier_tags = operation.earlier_tags;
    slot.input = operation.input;
    slot.busy_time = operation.busy_time;
    slot.collecting = operation.collecting;
    slot.loading = operation.loading;
    shared(slot.number).store(number, std::memory_order_release);
    // The job's next atomic instruction would wait for these stores to reach a cold slot.
    const auto* next = reinterpret_cast<const char*>(&slot_of(number + 1));
    __builtin_prefetch(next + 16, 1);
    __builtin_prefetch(next + 80, 1);
    __builtin_prefetch(next + sizeof slot - 1, 1);
    return number;
  }

  // Null once the ring has moved past the operation.
  [[nodiscard]] format::Operation* find_operation(uint64_t number) const {
    format::Operation& slot = slot_of(number);
    return shared(slot.number).load(std::memory_order_acquire) == number ? &slot : nullptr;
  }

  [[nodiscard]] std::span<format::Operation> operations() const { return operations_; }
  [[nodiscard]] std::span<format::ThrowSite> throw_sites() const { return throws_; }

 private:
  void use(char* file, const format::Directory& directory);

  [[nodiscard]] format::Operation& slot_of(uint64_t number) const {
    return operations_[(number - 1) & (operations_.size() - 1)];
  }

  format::Header* header_ = nullptr;
  std::span<format::Operation> operations_;
  std::span<format::Group> groups_;
  std::span<format::ThrowSite> throws_;
  std::span<char> arena_;
  format::Control* control_ = nullptr;
  std::span<char> file_;
  std::atomic<uint32_t> groups_claimed_ = 0;
  std::atomic<uint32_t> throws_claimed_ = 0;
  std::atomic<uint64_t> spare_bytes_asked_ = 0;
};

}  // namespace ranktrace::record
