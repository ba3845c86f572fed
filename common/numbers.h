// A buffer as the value checks see it: a row of 64-bit words, of which the last is filled up with
// zeros. Only integer instructions touch it, so no check can raise a floating-point exception.
#pragma once

#include <cstdint>

namespace ranktrace::common {

// Adding `to_bad` to a word without its signs carries into the sign of each number that is not
// finite, and adding `to_nan` into that of each NaN. All are 0 for what is not floating-point.
struct NumberFormat {
  uint64_t signs = 0;
  uint64_t to_bad = 0;
  uint64_t to_nan = 0;

  // Both arguments are bit patterns. A format without an infinity gives its largest number twice.
  static constexpr NumberFormat of(int bits, uint64_t largest, uint64_t infinity) {
    const uint64_t in_each = bits == 64 ? 1 : UINT64_MAX / ((uint64_t{1} << bits) - 1);
    const uint64_t sign = uint64_t{1} << (bits - 1);
    return {sign * in_each, (sign - largest - 1) * in_each, (sign - infinity - 1) * in_each};
  }
  static constexpr NumberFormat of(int bits, uint64_t infinity) {
    return of(bits, infinity - 1, infinity);
  }

  [[nodiscard]] constexpr bool is_floating() const { return signs != 0; }
  [[nodiscard]] constexpr NumberFormat allowing_infinity() const { return {signs, to_nan, to_nan}; }
  [[nodiscard]] constexpr bool is_bad(uint64_t word) const {
    return (((word & ~signs) + to_bad) & signs) != 0;
  }
  [[nodiscard]] constexpr bool has_nan(uint64_t word) const {
    return (((word & ~signs) + to_nan) & signs) != 0;
  }
};

inline constexpr auto kFloat64 = NumberFormat::of(64, uint64_t{0x7ff} << 52);
inline constexpr auto kFloat32 = NumberFormat::of(32, 0x7f80'0000);
inline constexpr auto kFloat16 = NumberFormat::of(16, 0x7c00);
inline constexpr auto kBfloat16 = NumberFormat::of(16, 0x7f80);
inline constexpr auto kFloat8e5m2 = NumberFormat::of(8, 0x7c);
inline constexpr auto kFloat8e4m3 = NumberFormat::of(8, 0x7e, 0x7e);

struct Numbers {
  const void* address = nullptr;
  uint64_t bytes = 0;
  NumberFormat format;
};

inline constexpr uint64_t kNoBadWord = UINT64_MAX >> 2;

// What a look at some words has found.
struct Scan {
  uint64_t first_bad_word = kNoBadWord;
  bool has_nan = false;
  uint32_t sum_low = 0;  // Of the digest. Sums let a GPU's threads take the words in any order.
  uint32_t sum_high = 0;

  static constexpr uint64_t kKeyStep = 0x9e3779b97f4a7c15;

  // cuda/value_kernel.h and common/scan.cpp do the same, many words at a time.
  constexpr void add(uint64_t index, uint64_t word, const NumberFormat& format) {
    if (format.is_bad(word) && index < first_bad_word) first_bad_word = index;
    has_nan = has_nan || format.has_nan(word);
    const uint64_t keyed = word ^ (index + 1) * kKeyStep;
    const uint64_t product = (keyed & UINT32_MAX) * (keyed >> 32);
    sum_low += static_cast<uint32_t>(product) + static_cast<uint32_t>(word >> 32);
    sum_high += static_cast<uint32_t>(product >> 32) + static_cast<uint32_t>(word);
  }

  constexpr void add(const Scan& other) {
    if (other.first_bad_word < first_bad_word) first_bad_word = other.first_bad_word;
    has_nan = has_nan || other.has_nan;
    sum_low += other.sum_low;
    sum_high += other.sum_high;
  }

  [[nodiscard]] constexpr bool is_bad() const { return first_bad_word != kNoBadWord; }
  [[nodiscard]] constexpr uint64_t digest() const { return uint64_t{sum_high} << 32 | sum_low; }
  bool operator==(const Scan&) const = default;
};

}  // namespace ranktrace::common
