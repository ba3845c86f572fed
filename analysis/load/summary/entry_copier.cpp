#include "analysis/load/summary/entry_copier.h"

#include "analysis/knowledge/gist.h"

namespace ranktrace::analysis {

using record::bytes_of;

format::Ref EntryCopier::add(EntryKind kind, std::string_view payload) {
  if (payload.empty()) return 0;
  std::string entry(bytes_of(format::Entry{kind, static_cast<uint32_t>(payload.size())}));
  entry.append(payload).append((8 - payload.size() % 8) % 8, '\0');
  const auto [known, is_new] = by_content_.try_emplace(entry, bytes_.size());
  if (is_new) bytes_ += entry;
  return known->second;
}

format::Ref EntryCopier::members(Ref old) {
  return from_.is_none(old) ? 0 : add(EntryKind::members, from_.entry(old, EntryKind::members));
}

format::Ref EntryCopier::add_module(const Module* module, uint64_t bias) {
  if (module == nullptr) return 0;
  return add(EntryKind::module,
             bytes_of(format::Module{bias, module->start, module->end, module->stamp,
                                     add_text(module->path), add_text(module->build_id)}));
}

format::Ref EntryCopier::add_stack(const Stack* stack) {
  if (stack == nullptr) return 0;
  if (const auto known = stacks_.find(stack); known != stacks_.end()) return known->second;
  std::string payload(bytes_of(format::Stack{
      static_cast<uint32_t>(stack->native.size()), static_cast<uint32_t>(stack->python.size()),
      stack->python_of_main_thread ? 1U : 0U, stack->cut ? 1U : 0U}));
  for (const NativeFrame& frame : stack->native) {
    payload += bytes_of(
        format::NativeFrame{frame.module ? frame.address : 0, add_module(frame.module.get(), 0)});
  }
  for (const PythonFrame& frame : stack->python) {
    const format::Source source{frame.source.stamp, add_text(frame.source.path),
                                frame.source.changed_since_start ? 1U : 0U};
    payload += bytes_of(format::PythonFrame{
        add(EntryKind::source, bytes_of(source)), add_text(frame.function),
        add_text(frame.context_manager), frame.line, frame.end_line, frame.column, frame.end_column,
        frame.flags, static_cast<uint16_t>(frame.inline_depth)});
  }
  return stacks_[stack] = add(EntryKind::stack, payload);
}

// The modules get places that are made up, so that none gives away where it really lies.
format::Ref EntryCopier::add_frames(const MachineState* state) {
  constexpr int kBitsOfPlace = 40;
  if (state == nullptr) return 0;
  std::map<const Module*, uint64_t> places;
  std::string modules;
  const auto address_of = [&](const NativeFrame& frame) -> uint64_t {
    if (!frame.module) return 0;
    const auto [place, is_new] =
        places.try_emplace(frame.module.get(), (places.size() + 1) << kBitsOfPlace);
    if (is_new) modules += bytes_of(add_module(frame.module.get(), place->second));
    return place->second + frame.address;
  };
  std::string frames;
  for (const NativeFrame& frame : state->frames) {
    frames += bytes_of(address_of(frame) | format::kIsFrame |
                       (frame.is_return_address ? format::kIsReturnAddress : 0));
  }
  format::MachineState head{.program_counter = address_of(state->faulting_frame())};
  head.module_count = places.size();
  return add(EntryKind::machine_state, std::string(bytes_of(head)) + modules + frames);
}

format::Ref EntryCopier::add_error(const Error* error) {
  if (error == nullptr) return 0;
  const bool counts_launches =
      error->kind == ErrorKind::cuda_error || error->kind == ErrorKind::nccl_error;
  return add(EntryKind::error,
             bytes_of(format::Error{.time = error->time,
                                    .position = error->position,
                                    .address = counts_launches ? error->address : 0,
                                    .code = error->code,
                                    .detail = error->detail,
                                    .sender = error->sender,
                                    .type = add_text(error->type),
                                    .message = add_text(gist_of(rank_, *error)),
                                    .stack = add_stack(error->stack.get()),
                                    .thrown_at = add_stack(error->thrown_at.get()),
                                    .thrown_type = add_text(error->thrown_type),
                                    .machine_state = add_frames(error->machine_state.get()),
                                    .cause = add_error(error->cause.get()),
                                    .kind = error->kind,
                                    .flags = error->flags,
                                    .purpose = error->purpose,
                                    .call_flags = error->call_flags}));
}

}  // namespace ranktrace::analysis
