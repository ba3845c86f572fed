#include "common/scan.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <random>
#include <string>

namespace ranktrace::common {
namespace {

// A format by the widths of its fields, so that the test shares no constant with the code.
struct Fields {
  NumberFormat format;
  int exponent;
  int fraction;
  bool has_infinity = true;

  [[nodiscard]] size_t bytes() const { return (1 + exponent + fraction) / 8; }
  [[nodiscard]] uint64_t top_fraction() const { return (uint64_t{1} << fraction) - 1; }
  [[nodiscard]] uint64_t top_exponent() const {
    return ((uint64_t{1} << exponent) - 1) << fraction;
  }
  [[nodiscard]] bool is_nan(uint64_t bits) const {
    const uint64_t rest = bits & top_fraction();
    return (bits & top_exponent()) == top_exponent() &&
           (has_infinity ? rest != 0 : rest == top_fraction());
  }
  [[nodiscard]] bool is_bad(uint64_t bits) const {
    return has_infinity ? (bits & top_exponent()) == top_exponent() : is_nan(bits);
  }
};

constexpr std::array kFormats{Fields{kFloat64, 11, 52},  Fields{kFloat32, 8, 23},
                              Fields{kFloat16, 5, 10},   Fields{kBfloat16, 8, 7},
                              Fields{kFloat8e5m2, 5, 2}, Fields{kFloat8e4m3, 4, 3, false}};

// Random finite numbers at an odd address, with NaNs on both sides.
struct Buffer {
  Buffer(const Fields& of, size_t count, std::mt19937_64& random)
      : fields(of), bytes(count * of.bytes() + 16, '\xff'), start(random() % 8) {
    for (size_t index = 0; index < count; ++index) {
      uint64_t bits = random();
      while (fields.is_bad(bits)) bits = random();
      set(index, bits);
    }
  }

  void set(size_t index, uint64_t bits) {
    std::memcpy(&bytes[start + index * fields.bytes()], &bits, fields.bytes());
  }
  [[nodiscard]] Numbers numbers() const {
    return {&bytes[start], bytes.size() - 16, fields.format};
  }

  Fields fields;
  std::string bytes;
  size_t start;
};

TEST(Scan, ClassesEveryNumberOfTheNarrowFormats) {
  for (const Fields& fields : kFormats) {
    for (uint64_t bits = 0; fields.bytes() <= 2 && bits >> 8 * fields.bytes() == 0; ++bits) {
      const Scan scan = scan_whole({&bits, fields.bytes(), fields.format});
      ASSERT_EQ(std::pair(scan.is_bad(), scan.has_nan),
                std::pair(fields.is_bad(bits), fields.is_nan(bits)))
          << bits;
      ASSERT_EQ(scan_whole({&bits, fields.bytes(), fields.format.allowing_infinity()}).is_bad(),
                fields.is_nan(bits))
          << bits;
    }
  }
}

TEST(Scan, FindsOneBadNumberAnywhereAndNothingElse) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 3000; ++round) {
    const Fields& fields = kFormats.at(round % kFormats.size());
    const size_t count = 1 + random() % (round % 5 == 0 ? 3000 : 70);
    Buffer buffer(fields, count, random);
    ASSERT_FALSE(scan_whole(buffer.numbers()).is_bad() || scan_sample(buffer.numbers()).is_bad() ||
                 digest_of(buffer.numbers()).has_nan);
    const size_t place = random() % count;
    const bool is_nan = !fields.has_infinity || random() % 2 == 0;
    buffer.set(place, fields.top_exponent() | (is_nan ? fields.top_fraction() : 0) |
                          random() % 2 << (fields.exponent + fields.fraction));
    const Scan expected{place * fields.bytes() / 8, is_nan};
    ASSERT_EQ(scan_whole(buffer.numbers()), expected) << round;
    ASSERT_EQ(digest_of(buffer.numbers()).has_nan, is_nan) << round;
    const Scan sample = scan_sample(buffer.numbers());
    ASSERT_TRUE(sample == expected ||
                (!sample.is_bad() && buffer.numbers().bytes > kWhollySampledBytes))
        << round;
  }
}

TEST(Scan, ASampleFindsAnyBadTenthOfALargeBuffer) {
  std::mt19937_64 random(2);
  for (int round = 0; round < 200; ++round) {
    const size_t count = 600 + random() % 20'000;
    Buffer buffer(kFormats[1], count, random);
    const size_t first = random() % (count - count / 10);
    for (size_t index = first; index <= first + count / 10; ++index) buffer.set(index, 0x7fc0'0000);
    ASSERT_TRUE(scan_sample(buffer.numbers()).has_nan) << round;
  }
}

// A GPU takes the words one by one, in any order.
TEST(Scan, TheDigestIsThatOfTheWordsAndShowsAnyFlipOrSwap) {
  std::mt19937_64 random(3);
  for (int round = 0; round < 2000; ++round) {
    Buffer buffer(kFormats[4], 17 + random() % 500, random);
    const Numbers numbers = buffer.numbers();
    Scan by_words;
    for (uint64_t index = (numbers.bytes + 7) / 8; index-- > 0;) {
      uint64_t word = 0;
      std::memcpy(&word, &buffer.bytes[buffer.start + index * 8],
                  std::min<size_t>(8, numbers.bytes - index * 8));
      by_words.add(index, word, numbers.format);
    }
    const uint64_t digest = digest_of(numbers).digest();
    ASSERT_EQ(digest, by_words.digest());
    char* first = &buffer.bytes[buffer.start];
    if (round % 2 == 0) {
      first[random() % numbers.bytes] ^= static_cast<char>(1 << random() % 8);
    } else {
      std::swap_ranges(first, first + 8, first + 8);
    }
    ASSERT_NE(digest_of(numbers).digest(), digest) << round;
  }
}

}  // namespace
}  // namespace ranktrace::common
