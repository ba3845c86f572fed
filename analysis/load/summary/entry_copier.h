// Builds a summary's arena from a record's. Each entry is written once, in the order of its first
// use, so ranks that did the same get the same bytes.
#pragma once

#include <map>

#include "analysis/load/records/arena.h"

namespace ranktrace::analysis {

class EntryCopier {
 public:
  using Ref = format::Ref;
  using EntryKind = format::EntryKind;

  EntryCopier(const Record& rank, Arena& from) : rank_(rank), from_(from) {}

  // Each takes a reference into the record, and returns one into the summary.
  Ref text(Ref old) { return add_text(from_.text(from_.if_copied(old))); }
  Ref stack(Ref old) { return add_stack(from_.stack(from_.if_copied(old)).get()); }
  Ref error(Ref old) { return add_error(from_.error(from_.if_copied(old)).get()); }
  Ref frames(Ref old) { return add_frames(from_.machine_state(from_.if_copied(old)).get()); }
  Ref members(Ref old);

  // For a table whose items carry a check. `change` translates an item's references.
  template <typename Item, typename Change>
  Ref checked_table(Ref old, EntryKind kind, Change change) {
    std::string items;
    from_.for_each_item<Item>(old, kind, [&](Item item) {
      change(item);
      item.check = format::check_of(item);
      items += record::bytes_of(item);
    });
    return add(kind, items);
  }

  // 0 for an empty payload.
  Ref add(EntryKind kind, std::string_view payload);

  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  Ref add_text(std::string_view text) { return add(EntryKind::text, text); }
  Ref add_module(const Module* module, uint64_t bias);
  Ref add_stack(const Stack* stack);
  Ref add_error(const Error* error);
  Ref add_frames(const MachineState* state);

  const Record& rank_;
  Arena& from_;
  std::string bytes_ = std::string(sizeof(format::Entry), '\0');
  std::unordered_map<std::string, Ref> by_content_;
  std::map<const Stack*, Ref> stacks_;
};

}  // namespace ranktrace::analysis
