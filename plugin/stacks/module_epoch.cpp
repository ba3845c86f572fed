#include "plugin/stacks/module_epoch.h"

#include <array>

#include "common/hash.h"

namespace ranktrace::plugin {
namespace {

struct Place {
  std::atomic<uint64_t> identity;
  std::atomic<uintptr_t> start;
  std::atomic<uintptr_t> end;
};

constinit std::array<Place, 1024> places{};
std::atomic<size_t> place_count = 0;

std::span<Place> known_places() {
  return {places.data(), std::min(place_count.load(), places.size())};
}

uint64_t identity_of(const LoadedModule& module) {
  return common::mix_text(common::mix_text(module.bias, module.name), module.build_id());
}

}  // namespace

void rely_on(const LoadedModule& module) {
  const uint64_t identity = identity_of(module);
  for (const Place& place : known_places()) {
    if (place.identity.load() == identity) return;
  }
  if (const size_t index = place_count.fetch_add(1); index < places.size()) {
    places[index].start = module.range().start;
    places[index].end = module.range().end;
    places[index].identity = identity;
  }
}

void note_loaded(const LoadedModule& module) {
  const AddressRange range = module.range();
  bool has_displaced = place_count.load() > places.size();
  for (const Place& place : known_places()) {
    if (place.end.load() <= range.start || place.start.load() >= range.end) continue;
    // Without a build id, the file may have been compiled anew.
    has_displaced =
        has_displaced || module.build_id().empty() || place.identity.load() != identity_of(module);
  }
  if (!has_displaced) return;
  for (Place& place : known_places()) place.identity = 0;
  place_count.store(0);
  current_module_epoch.fetch_add(uint64_t{1} << 32);
}

}  // namespace ranktrace::plugin
