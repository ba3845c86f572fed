#include "analysis/load/records/value_reader.h"

#include "common/text.h"

namespace ranktrace::analysis {
namespace {

using format::EntryKind;

// A rank writes these tables over in place, so a reference may lie beyond the copy.
KeptCall read_call(const format::KeptCall& raw, Arena& arena, LaterParts& later) {
  return {{.number = raw.number,
           .group = raw.group,
           .sequence = raw.sequence,
           .start_time = std::max<int64_t>(raw.time, 0),
           .tag = {.kind = later.known_or(raw.kind, OperationKind::all_reduce)},
           .runtime = later.known_or(raw.runtime, kNeutralRuntime),
           .name = arena.text(arena.if_copied(raw.name)),
           .site = arena.stack(arena.if_copied(raw.site)),
           .part = arena.shared_text(arena.if_copied(raw.part))},
          raw.step == format::kNoStep ? std::nullopt : std::optional(raw.step),
          raw.training_steps};
}

Spell read_spell(const format::Spell& raw, Arena& arena, LaterParts& later) {
  Spell spell{.first = read_call(raw.first, arena, later),
              .count = raw.count,
              .last_sequence = raw.last_sequence,
              .first_check = raw.first_check,
              .last_check = raw.last_check,
              .end_check = raw.end_check,
              .scaler_updates = raw.scaler_updates,
              .found = later.known_or(raw.found, record::Finiteness::nan),
              .flags = raw.flags};
  std::ranges::copy_if(raw.before, std::back_inserter(spell.before),
                       [](const format::GroupPlace& place) { return place.group != 0; });
  const std::string names = arena.text(arena.if_copied(raw.parameters));
  for (std::string_view rest = names; !rest.empty();)
    spell.parameters.emplace_back(common::take_field(rest, '\n'));
  return spell;
}

}  // namespace

Values read_values(const format::Values& raw, Arena& arena, LaterParts& later) {
  Values values{raw.checks, raw.scaler_updates};
  arena.for_each_item<format::Spell>(raw.spells, EntryKind::spells,
                                     [&](const format::Spell& spell) {
                                       if (spell.count != 0)
                                         values.spells.push_back(read_spell(spell, arena, later));
                                     });
  std::ranges::sort(values.spells, {}, &Spell::first_check);
  for (const format::Ref table : {raw.results, raw.replicas}) {
    arena.for_each_item<format::DigestBlock>(
        table, EntryKind::digests, [&](const format::DigestBlock& block) {
          values.digests.push_back({read_call(block.first, arena, later), block.block,
                                    block.last_sequence, block.last_training_steps, block.model,
                                    block.level, block.covered, block.digest});
        });
  }
  arena.for_each_item<format::Parameter>(
      raw.parameters, EntryKind::parameters, [&](const format::Parameter& each) {
        values.parameters.push_back(
            {each.group, each.model, arena.text(arena.if_copied(each.name)), each.latest});
      });
  arena.for_each_item<format::KeyOrder>(
      raw.keys, EntryKind::keys, [&](const format::KeyOrder& keys) {
        values.keys.push_back({read_call(keys.first, arena, later), keys.count,
                               arena.text(arena.if_copied(keys.variable)), keys.depth,
                               keys.unordered, keys.ordered});
      });
  return values;
}

}  // namespace ranktrace::analysis
