#include "collectives/handle_table.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace ranktrace::collectives {
namespace {

TEST(HandleTable, BehavesAsAMapUntilItIsFull) {
  HandleTable<int, 16> table;
  std::map<uintptr_t, int> model;
  std::mt19937 random(3);
  for (int step = 0; step < 20000; ++step) {
    const uintptr_t handle = 1 + random() % 40;
    const auto held = model.contains(handle) ? std::optional(model[handle]) : std::nullopt;
    ASSERT_EQ(table.find(handle), held);
    if (random() % 2 == 0) {
      ASSERT_EQ(table.take(handle), held);
      model.erase(handle);
    } else {
      const bool fits = held || model.size() < decltype(table)::kCapacity;
      ASSERT_EQ(table.insert(handle, step), fits);
      if (fits) model[handle] = step;
    }
  }
}

}  // namespace
}  // namespace ranktrace::collectives
