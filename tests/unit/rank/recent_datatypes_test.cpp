#include <gtest/gtest.h>

#include "collectives/mpi/datatypes.h"

namespace ranktrace::collectives::mpi {
namespace {

using record::Element;

TEST(RecentDatatypes, NeverAnswersWithAnotherType) {
  constexpr Handle kFirst = 0x7f12'3456'0000;
  constexpr uint32_t kTypes = 200;
  RecentDatatypes recent;
  for (uint32_t added = 1; added <= kTypes; ++added) {
    recent.add(kFirst + 512 * added, {added, Element::floating});
    EXPECT_EQ(recent.find(kFirst + 512 * added).size, added);
    for (uint32_t asked = 1; asked <= kTypes; ++asked) {
      const Datatype found = recent.find(kFirst + 512 * asked);
      ASSERT_EQ(found.size, found.element == Element::unknown ? 0 : asked);
    }
  }
}

TEST(RecentDatatypes, LeavesOutWhatDoesNotFit) {
  RecentDatatypes recent;
  recent.add(7, {256, Element::byte});
  recent.add(Handle{1} << 48 | 9, {4, Element::floating});
  for (const Handle type : {Handle{0}, Handle{7}, Handle{9}, Handle{1} << 48 | 9}) {
    EXPECT_EQ(recent.find(type).element, Element::unknown);
  }
}

}  // namespace
}  // namespace ranktrace::collectives::mpi
