#include "collectives/mpi/datatypes.h"

#include "common/hash.h"
#include "common/text.h"
#include "plugin/session.h"

namespace ranktrace::collectives::mpi {
namespace {

using record::Element;

// The first part that the name contains decides.
constexpr std::array<std::pair<std::string_view, Element>, 18> kElementsByName{{
    {"MPI_2", Element::unknown},
    {"FLOAT_INT", Element::unknown},
    {"DOUBLE_INT", Element::unknown},
    {"LONG_LONG_INT", Element::signed_integer},
    {"LONG_INT", Element::unknown},
    {"SHORT_INT", Element::unknown},
    {"BYTE", Element::byte},
    {"PACKED", Element::byte},
    {"COMPLEX", Element::complex},
    {"BOOL", Element::boolean},
    {"LOGICAL", Element::boolean},
    {"UNSIGNED", Element::unsigned_integer},
    {"UINT", Element::unsigned_integer},
    {"BFLOAT", Element::brain_floating},
    {"FLOAT", Element::floating},
    {"DOUBLE", Element::floating},
    {"REAL", Element::floating},
    {"MPI_", Element::signed_integer},
}};

bool is_plausible(Handle type) {
  if (type == 0 || type == abi().null_type) return false;
  if (abi().flavor != Abi::Flavor::mpich) return true;
  constexpr Handle kKindBits = 0x3c000000;
  return (type & kKindBits) == abi().null_type && type >> 30 != 0;
}

uint32_t size_of(Handle type) {
  int64_t size = 0;
  library().call.type_size(type, &size);
  return static_cast<uint32_t>(std::clamp<int64_t>(size, 0, UINT32_MAX));
}

Element element_of(Handle type) {
  std::array<char, 512> buffer{};
  int length = 0;
  library().call.type_get_name(type, buffer.data(), &length);
  const std::string_view name = buffer.data();
  if (!name.starts_with("MPI_")) return Element::unknown;
  for (const auto& [part, element] : kElementsByName) {
    if (common::contains(name, part)) return element;
  }
  return Element::unknown;
}

}  // namespace

Datatype look_up_datatype(Handle type) {
  constexpr uint64_t kSeen = 1ULL << 40;
  plugin::Session* session = plugin::current_session();
  if (session == nullptr || !is_plausible(type)) return {};

  const uint64_t key = common::mix(8, type);
  uint64_t packed = session->counters.find(key);
  if (packed == 0) {
    packed = kSeen | static_cast<uint64_t>(element_of(type)) << 32 | size_of(type);
    session->counters.set(key, packed);
  }
  // The handle of a derived type may be freed and come back as another.
  const auto element = static_cast<Element>(packed >> 32 & 0xff);
  if (element == Element::unknown) return {size_of(type), element};
  const Datatype predefined{static_cast<uint32_t>(packed), element};
  recent_datatypes.add(type, predefined);
  return predefined;
}

bool has_absolute_addresses(Handle type) {
  int64_t lower_bound = 0;
  int64_t extent = 0;
  library().call.type_get_true_extent(type, &lower_bound, &extent);
  return lower_bound != 0;
}

}  // namespace ranktrace::collectives::mpi
