#include "analysis/load/records/interpreter_reader.h"

namespace ranktrace::analysis {
namespace {

// A rank writes them over in place, so a reference may lie beyond the copy.
std::vector<Raise> read_raises(const format::Header& header, Arena& arena) {
  std::vector<Raise> raises;
  if (arena.is_none(arena.if_copied(header.interpreter.raises))) return raises;
  const size_t item_size = header.interpreter.raise_size;
  require(item_size >= sizeof(format::Raise), "exceptions");
  for (auto bytes = arena.entry(header.interpreter.raises, format::EntryKind::raises);
       bytes.size() >= item_size; bytes.remove_prefix(item_size)) {
    const auto raw = item_from<format::Raise>(bytes.substr(0, item_size));
    if (raw.count == 0) continue;
    const auto& stack = arena.stack(arena.if_copied(raw.stack));
    if (!stack || raw.traceback_length == 0 || raw.traceback_length > stack->python.size())
      continue;
    const bool is_on_main_thread = raw.thread == header.identity.pid;
    Error error{.flags = is_on_main_thread ? uint8_t{0} : uint8_t{format::kOnWorkerThread},
                .time = std::max<int64_t>(raw.time, 0),
                .position = raw.position,
                .type = arena.text(arena.if_copied(raw.type)),
                .message = std::string(text_in(raw.message)),
                .stack = stack};
    raises.push_back({arena.shared(std::move(error)), arena.stack(arena.if_copied(raw.handler_end)),
                      raw.site, raw.count, raw.rounds, raw.training_steps, raw.traceback_length,
                      raw.thread, raw.guarded_until, (raw.flags & format::kHeld) != 0});
  }
  std::ranges::sort(raises, std::greater(), [](const Raise& each) { return each.error->time; });
  return raises;
}

}  // namespace

Interpreter read_interpreter(const format::Header& header, Arena& arena) {
  return {read_raises(header, arena),
          arena.text(header.interpreter.source_packages),
          arena.text(header.facts[format::kUserCode]),
          arena.text(header.facts[format::kLibraryCode]),
          arena.text(header.interpreter.failed_module),
          header.interpreter.steps};
}

}  // namespace ranktrace::analysis
