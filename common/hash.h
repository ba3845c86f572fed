// A fast, non-cryptographic hash. Group ids and record seals depend on it: it is part of the
// format.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace ranktrace::common {

constexpr uint64_t mix(uint64_t seed, uint64_t value) {
  const uint64_t product = (seed ^ value ^ 0x2545f4914f6cdd1dULL) * 0x9e3779b97f4a7c15ULL;
  return ((product ^ (product >> 29)) * 0xbf58476d1ce4e5b9ULL) + (seed >> 31);
}

inline uint64_t mix(uint64_t seed, const void* address) {
  return mix(seed, reinterpret_cast<uintptr_t>(address));
}

inline uint64_t mix_bytes(uint64_t seed, const void* data, size_t size) {
  const auto* bytes = static_cast<const char*>(data);
  seed = mix(seed, uint64_t{size});
  for (; size >= sizeof(uint64_t); size -= sizeof(uint64_t), bytes += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, bytes, sizeof word);
    seed = mix(seed, word);
  }
  uint64_t tail = 0;
  if (size > 0) std::memcpy(&tail, bytes, size);
  return mix(seed, tail);
}

inline uint64_t mix_text(uint64_t seed, std::string_view text) {
  return mix_bytes(seed, text.data(), text.size());
}

}  // namespace ranktrace::common
