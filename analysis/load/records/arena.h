// Decodes the entries of a record's arena, each once. Throws ReadError at a bad one. A reference to
// a kind of entry that only a later release knows counts as none.
#pragma once

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "analysis/load/records/later_parts.h"
#include "analysis/load/records/reader.h"
#include "analysis/load/records/stack_pool.h"

namespace ranktrace::analysis {

inline constexpr int kMaxCauseDepth = 32;

// Entries may be shared, so a small file could otherwise expand without bound.
inline constexpr size_t kMaxDecodedBytes = 256U << 20;

using record::item_from;
using record::require;
using record::take;
using record::text_in;

class Arena {
 public:
  using EntryKind = format::EntryKind;
  using Ref = format::Ref;

  Arena(std::string_view bytes, StackPool& pool, LaterParts& later, bool is_summary = false)
      : bytes_(bytes), pool_(pool), later_(later), is_summary_(is_summary) {}

  // Whatever a summary has in the place of a message is a gist, and so is never printed.
  [[nodiscard]] std::shared_ptr<const Error> shared(Error error) const {
    if (is_summary_) error.gist = std::exchange(error.message, {});
    return std::make_shared<const Error>(std::move(error));
  }

  // For a reference in an entry that a live rank changes in place: its target may be newer than
  // our copy.
  [[nodiscard]] Ref if_copied(Ref ref) const { return ref < bytes_.size() ? ref : 0; }

  [[nodiscard]] bool is_none(Ref ref) {
    if (ref == 0) return true;
    if (head_of(ref).kind <= format::kLastEntryKind) return false;
    if (later_entries_.insert(ref).second) later_.add();
    return true;
  }

  std::string text(Ref ref) {
    return is_none(ref) ? std::string() : std::string(entry(ref, EntryKind::text));
  }

  // For a text that many items share. Null for none.
  std::shared_ptr<const std::string> shared_text(Ref ref) {
    return cached(texts_, ref, [&] { return std::make_shared<const std::string>(text(ref)); });
  }

  Members members(Ref ref) {
    Members members;
    if (is_none(ref)) return members;
    int64_t total = 0;
    for (auto bytes = entry(ref, EntryKind::members); !bytes.empty();) {
      const auto run = take<format::RankRun>(bytes);
      const int64_t last = run.first + (int64_t{run.count} - 1) * run.stride;
      total += run.count;
      require(run.count > 0 && total <= format::kMaxRanks &&
                  std::min<int64_t>(run.first, last) >= 0 &&
                  std::max<int64_t>(run.first, last) < format::kMaxRanks,
              "group members");
      members.runs.push_back(run);
    }
    return members;
  }

  const std::shared_ptr<const Stack>& stack(Ref ref) {
    std::shared_ptr<const Stack>& known = stacks_[ref];
    if (known || is_none(ref)) return known;
    std::shared_ptr<const Stack>& pooled = pool_.stack_with(content_of_stack(ref));
    if (!pooled) pooled = std::make_shared<const Stack>(decode_stack(ref));
    return known = pooled;
  }

  std::shared_ptr<const Error> error(Ref ref, int depth = 0) {
    return cached(errors_, ref, [&]() -> std::shared_ptr<const Error> {
      const auto raw = item_from<format::Error>(entry(ref, EntryKind::error));
      require(raw.time >= 0 && depth < kMaxCauseDepth, "error");
      if (!later_.knows(raw.kind)) return nullptr;
      return shared(Error{raw.kind, raw.flags, raw.code, raw.detail, raw.sender, raw.address,
                          raw.time, raw.position, text(if_copied(raw.type)),
                          text(if_copied(raw.message)), text(raw.thrown_type),
                          stack(if_copied(raw.stack)), stack(raw.thrown_at),
                          machine_state(raw.machine_state), error(raw.cause, depth + 1),
                          later_.known_or(raw.purpose, Purpose::probe), raw.call_flags});
    });
  }

  std::string_view entry(Ref ref, EntryKind kind) {
    const format::Entry head = head_of(ref);
    require(head.kind == kind, "reference");
    decoded_bytes_ += head.size;
    require(decoded_bytes_ <= kMaxDecodedBytes, "size: it expands to more than 256 MiB");
    return bytes_.substr(ref + sizeof head, head.size);
  }

  // For a table whose items a rank changes in place. Empty and half-written ones are left out.
  template <typename Item, typename Visit>
  void for_each_item(Ref table, EntryKind kind, Visit visit) {
    if (is_none(if_copied(table))) return;
    for (auto bytes = entry(table, kind); !bytes.empty();) {
      const auto item = take<Item>(bytes);
      if (item.check != 0 && item.check == format::check_of(item)) visit(item);
    }
  }

  std::shared_ptr<const MachineState> machine_state(Ref ref) {
    if (is_none(ref)) return nullptr;
    auto bytes = entry(ref, EntryKind::machine_state);
    const auto raw = take<format::MachineState>(bytes);
    require(raw.register_count <= raw.registers.size(), "registers");
    auto state = std::make_shared<MachineState>();
    state->registers.assign(raw.registers.begin(), raw.registers.begin() + raw.register_count);
    state->program_counter = raw.program_counter;
    state->stack_address = raw.stack_address;
    // By DWARF number, it is the last of AArch64's 32 registers and the eighth of x86-64's.
    state->stack_pointer = raw.registers[raw.register_count == 32 ? 31 : 7];
    for (uint32_t index = 0; index < raw.module_count; ++index) {
      if (auto loaded = module(if_copied(take<Ref>(bytes))))
        state->modules.push_back(std::move(loaded));
    }
    if (state->is_raw()) state->stack = bytes;
    while (!state->is_raw() && bytes.size() >= sizeof(uint64_t)) {
      const auto frame = take<uint64_t>(bytes);
      if ((frame & format::kIsFrame) == 0) break;
      state->frames.push_back(
          state->frame_at(frame & ~(format::kIsFrame | format::kIsReturnAddress),
                          (frame & format::kIsReturnAddress) != 0));
    }
    return state;
  }

 private:
  template <typename Item>
  using Cache = std::unordered_map<Ref, std::shared_ptr<const Item>>;

  [[nodiscard]] format::Entry head_of(Ref ref) const {
    require(ref < bytes_.size(), "reference");
    std::string_view rest = bytes_.substr(ref);
    const auto head = take<format::Entry>(rest);
    require(head.size <= rest.size(), "reference");
    return head;
  }

  template <typename Item, typename Decode>
  std::shared_ptr<const Item> cached(Cache<Item>& cache, Ref ref, Decode decode) {
    if (is_none(ref)) return nullptr;
    if (const auto found = cache.find(ref); found != cache.end()) return found->second;
    std::shared_ptr<const Item> item = decode();
    return cache[ref] = std::move(item);
  }

  Stack decode_stack(Ref ref) {
    auto bytes = entry(ref, EntryKind::stack);
    const auto head = take<format::Stack>(bytes);
    Stack stack{{}, {}, head.python_of_main_thread != 0, head.cut != 0};
    for (uint32_t index = 0; index < head.native_count; ++index) {
      const auto frame = take<format::NativeFrame>(bytes);
      stack.native.push_back({module(frame.module), frame.address});
    }
    for (uint32_t index = 0; index < head.python_count; ++index) {
      const auto frame = take<format::PythonFrame>(bytes);
      stack.python.push_back({source(frame.source), text(frame.function),
                              text(frame.context_manager), frame.line, frame.end_line, frame.column,
                              frame.end_column, frame.inline_depth, frame.flags});
    }
    return stack;
  }

  std::string content_of_stack(Ref ref) {
    auto bytes = entry(ref, EntryKind::stack);
    const auto head = take<format::Stack>(bytes);
    std::string content(record::bytes_of(head));
    content.reserve(sizeof head + bytes.size());
    for (uint32_t index = 0; index < head.native_count; ++index) {
      auto frame = take<format::NativeFrame>(bytes);
      frame.module = number_of(frame.module, EntryKind::module);
      content += record::bytes_of(frame);
    }
    for (uint32_t index = 0; index < head.python_count; ++index) {
      auto frame = take<format::PythonFrame>(bytes);
      frame.source = number_of(frame.source, EntryKind::source);
      frame.function = number_of(frame.function, EntryKind::text);
      frame.context_manager = number_of(frame.context_manager, EntryKind::text);
      content += record::bytes_of(frame);
    }
    return content;
  }

  // The pool's number for a text, a module or a source.
  uint32_t number_of(Ref ref, EntryKind kind) {
    if (ref == 0) return 0;
    if (const auto found = numbers_.find(ref); found != numbers_.end()) return found->second;
    if (is_none(ref)) return 0;
    const auto bytes = entry(ref, kind);
    if (kind == EntryKind::text) return numbers_[ref] = pool_.number_of(bytes);
    if (kind == EntryKind::source) {
      auto raw = item_from<format::Source>(bytes);
      raw.path = number_of(raw.path, EntryKind::text);
      return numbers_[ref] = pool_.number_of(record::bytes_of(raw));
    }
    auto raw = item_from<format::Module>(bytes);
    raw.bias = 0;  // A stack's addresses are those in the file.
    raw.path = number_of(raw.path, EntryKind::text);
    raw.build_id = number_of(raw.build_id, EntryKind::text);
    return numbers_[ref] = pool_.number_of(record::bytes_of(raw));
  }

  std::shared_ptr<const Module> module(Ref ref) {
    return cached(modules_, ref, [&] {
      const auto raw = item_from<format::Module>(entry(ref, EntryKind::module));
      return std::make_shared<const Module>(
          Module{text(raw.path), text(raw.build_id), raw.bias, raw.start, raw.end, raw.stamp});
    });
  }

  Source source(Ref ref) {
    if (is_none(ref)) return {};
    const auto raw = item_from<format::Source>(entry(ref, EntryKind::source));
    return {text(raw.path), raw.stamp, raw.changed_since_start != 0};
  }

  std::string_view bytes_;
  StackPool& pool_;
  LaterParts& later_;
  bool is_summary_;
  std::unordered_set<Ref> later_entries_;
  size_t decoded_bytes_ = 0;
  std::unordered_map<Ref, uint32_t> numbers_;
  Cache<Module> modules_;
  Cache<Stack> stacks_;
  Cache<Error> errors_;
  Cache<std::string> texts_;
};

}  // namespace ranktrace::analysis
