#include "record/bundle/bundle.h"

#include <gmock/gmock.h>

#include <random>

#include "analysis/load/records/reader.h"
#include "record/bundle/pack.h"

namespace ranktrace::record {
namespace {

std::string random_bytes(std::mt19937& random, size_t size) {
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

TEST(Bundle, LinesThatALauncherTearsAndInterleavesAreMended) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    std::vector<std::string> packs;
    std::vector<std::string> streams;
    for (int node = 0; node < 5; ++node) {
      packs.push_back(random_bytes(random, 1 + random() % 30'000));
      streams.push_back(as_bundle_lines(packs.back()));
    }
    std::string text;
    while (!streams.empty()) {
      const auto stream = streams.begin() + static_cast<int>(random() % streams.size());
      const size_t block = kBundleLineSize + random() % 3584;
      text += stream->substr(0, block);
      if (stream->erase(0, block).empty()) streams.erase(stream);
    }
    const Bundle bundle = read_bundle(text);
    EXPECT_EQ(bundle.incomplete_packs, 0U) << seed;
    EXPECT_TRUE(
        std::is_permutation(packs.begin(), packs.end(), bundle.packs.begin(), bundle.packs.end()))
        << seed;
  }
}

TEST(Bundle, ADamagedLineLosesOnlyItsOwnPack) {
  std::mt19937 random(1);
  const std::string kept = random_bytes(random, 2000);
  std::string text = as_bundle_lines(random_bytes(random, 2000)) + as_bundle_lines(kept);
  text[kBundleLineSize + 100] ^= 1;
  const Bundle bundle = read_bundle(text);
  EXPECT_EQ(bundle.incomplete_packs, 1U);
  EXPECT_TRUE(bundle.packs == std::vector{kept});
}

TEST(Pack, AnyChangeIsNoticedOrHarmless) {
  PackWriter writer;
  writer.add(PartKind::record, "one record");
  writer.add(PartKind::resolved, "{}");
  const std::string pack = writer.finish();
  std::string content;
  const std::vector<Part> parts = unpack(pack, content);
  ASSERT_EQ(parts.size(), 2U);
  EXPECT_EQ(parts[0].bytes, "one record");
  EXPECT_EQ(parts[1].kind, PartKind::resolved);
  for (size_t at = 0; at < pack.size(); ++at) {
    std::string other;
    EXPECT_THROW(unpack(pack.substr(0, at), other), ReadError) << at;
    std::string changed = pack;
    changed[at] ^= 1;
    try {
      unpack(changed, other);
    } catch (const ReadError&) {
      continue;
    }
    EXPECT_EQ(other, content) << at;
  }
}

}  // namespace
}  // namespace ranktrace::record
