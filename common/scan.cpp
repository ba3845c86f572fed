#include "common/scan.h"

#include <algorithm>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace ranktrace::common {
namespace {

constexpr uint64_t kWord = sizeof(uint64_t);
constexpr uint64_t kPlaces = 16;

using TwoWords = uint64_t __attribute__((vector_size(16)));

uint64_t count_words(const Numbers& numbers) { return (numbers.bytes + kWord - 1) / kWord; }

const char* address_of(const Numbers& numbers, uint64_t word) {
  return static_cast<const char*>(numbers.address) + word * kWord;
}

uint64_t word_at(const Numbers& numbers, uint64_t index) {
  const char* start = address_of(numbers, index);
  uint64_t word = 0;
  if ((index + 1) * kWord <= numbers.bytes) {
    std::memcpy(&word, start, kWord);
    return word;
  }
  for (uint64_t byte = numbers.bytes % kWord; byte-- > 0;)
    word = word << 8 | static_cast<uint8_t>(start[byte]);
  return word;
}

void add_words(Scan& scan, const Numbers& numbers, uint64_t first, uint64_t end) {
  for (uint64_t index = first; index < end; ++index)
    scan.add(index, word_at(numbers, index), numbers.format);
}

// The words with `addend` added to their magnitudes, all in one. `step` is at least 2.
uint64_t carries_of_pairs(const Numbers& numbers, uint64_t pairs, uint64_t step, uint64_t addend) {
  const uint64_t magnitudes = ~numbers.format.signs;
  TwoWords carries{};
#pragma GCC unroll 4
  for (uint64_t pair = 0; pair < pairs; ++pair) {
    TwoWords words;
    std::memcpy(&words, address_of(numbers, pair * step), sizeof words);
    carries |= (words & magnitudes) + addend;
  }
  return carries[0] | carries[1];
}

#ifdef __x86_64__

using FourWords = uint64_t __attribute__((vector_size(32)));
using EightHalves = uint32_t __attribute__((vector_size(32)));

// The compilers' own name for `_mm256_mul_epu32`, about which clang-tidy cannot be silenced.
[[gnu::target("avx2")]] auto multiply_low_halves(__m256i left, __m256i right) {
  return __builtin_ia32_pmuludq256(reinterpret_cast<__v8si>(left), reinterpret_cast<__v8si>(right));
}

// These two take the words in fours, and return how many they took.
[[gnu::target("avx2")]] uint64_t add_carries_with_avx2(const Numbers& numbers, uint64_t addend,
                                                       uint64_t& all) {
  const uint64_t end = numbers.bytes / sizeof(FourWords) * 4;
  const uint64_t magnitudes = ~numbers.format.signs;
  FourWords carries{};
#pragma GCC unroll 4
  for (uint64_t index = 0; index < end; index += 4) {
    FourWords words;
    std::memcpy(&words, address_of(numbers, index), sizeof words);
    carries |= (words & magnitudes) + addend;
  }
  all |= carries[0] | carries[1] | carries[2] | carries[3];
  return end;
}

[[gnu::target("avx2")]] uint64_t add_digest_with_avx2(const Numbers& numbers, Scan& scan) {
  constexpr int kSwapHalves = 0xb1;
  const NumberFormat format = numbers.format;
  const uint64_t end = numbers.bytes / sizeof(FourWords) * 4;
  FourWords keys = FourWords{1, 2, 3, 4} * Scan::kKeyStep;
  FourWords carries{};
  EightHalves products{};
  EightHalves halves{};
#pragma GCC unroll 4
  for (uint64_t index = 0; index < end; index += 4, keys += 4 * Scan::kKeyStep) {
    FourWords words;
    std::memcpy(&words, address_of(numbers, index), sizeof words);
    carries |= (words & ~format.signs) + format.to_nan;
    const auto keyed = reinterpret_cast<__m256i>(words ^ keys);
    products += reinterpret_cast<EightHalves>(
        multiply_low_halves(keyed, _mm256_shuffle_epi32(keyed, kSwapHalves)));
    halves += reinterpret_cast<EightHalves>(words);
  }
  for (int lane = 0; lane < 4; ++lane) {
    scan.has_nan = scan.has_nan || (carries[lane] & format.signs) != 0;
    scan.sum_low += products[2 * lane] + halves[2 * lane + 1];
    scan.sum_high += products[2 * lane + 1] + halves[2 * lane];
  }
  return end;
}

#endif

bool carries_anywhere(const Numbers& numbers, uint64_t addend) {
  uint64_t carries = 0;
  uint64_t done = 0;
#ifdef __x86_64__
  if (numbers.bytes >= 128 && __builtin_cpu_supports("avx2"))
    done = add_carries_with_avx2(numbers, addend, carries);
#endif
  if (done == 0) {
    done = numbers.bytes / sizeof(TwoWords) * 2;
    carries = carries_of_pairs(numbers, done / 2, 2, addend);
  }
  for (; done < count_words(numbers); ++done)
    carries |= (word_at(numbers, done) & ~numbers.format.signs) + addend;
  return (carries & numbers.format.signs) != 0;
}

}  // namespace

Scan scan_whole(const Numbers& numbers) {
  const NumberFormat& format = numbers.format;
  if (!carries_anywhere(numbers, format.to_bad)) return {};
  uint64_t first = 0;
  while (first + 1 < count_words(numbers) && !format.is_bad(word_at(numbers, first))) ++first;
  return {first, carries_anywhere(numbers, format.to_nan)};
}

Scan scan_sample(const Numbers& numbers) {
  if (numbers.bytes <= kWhollySampledBytes) return scan_whole(numbers);
  const uint64_t step = (numbers.bytes / kWord - 2) / (kPlaces - 1);
  if ((carries_of_pairs(numbers, kPlaces, step, numbers.format.to_bad) & numbers.format.signs) == 0)
    return {};
  Scan scan;
  for (uint64_t place = 0; place < kPlaces; ++place)
    add_words(scan, numbers, place * step, place * step + 2);
  return {scan.first_bad_word, scan.has_nan};
}

Scan digest_of(const Numbers& numbers) {
  Scan scan;
  uint64_t done = 0;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) done = add_digest_with_avx2(numbers, scan);
#endif
  add_words(scan, numbers, done, count_words(numbers));
  scan.first_bad_word = kNoBadWord;
  return scan;
}

}  // namespace ranktrace::common
