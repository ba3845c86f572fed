#include "analysis/symbols/names.h"

#include <gtest/gtest.h>

#include "report/words/words.h"

namespace ranktrace::analysis {
namespace {

TEST(Names, OnlyTheQualifiedNameStays) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"main", "main"},
      {"at::native::max(at::Tensor const&)", "at::native::max"},
      {"std::pair<int, long> ns::make<float>(int (*)(char)) const &", "ns::make<float>"},
      {"(anonymous namespace)::run(int) [clone .cold]", "{anonymous}::run"},
      {"Solver::step[abi:cxx11](int) const", "Solver::step"},
      {"f(int)::{lambda(char)#2}::operator()(char) const", "f::{lambda}::operator()"},
      {"g() const::{lambda()#1}::_FUN()", "g::{lambda}::_FUN"},
      {"bool operator< <Mesh>(Mesh const&, Mesh const&)", "operator<<Mesh>"},
      {"std::ostream& ns::operator<<(std::ostream&, X)", "ns::operator<<"},
      {"operator new(unsigned long)", "operator new"},
      {"Box<std::enable_if<((3)>(2))>, some_rather_long_type>::get()", "Box<...>::get"},
      {"decltype (foo(1)) bar<int>(int)", "bar<int>"},
      {"broken<(", "broken<("},
  };
  for (const auto& [full, expected] : cases) EXPECT_EQ(shorten(full), expected) << full;
}

TEST(Names, Demangling) {
  EXPECT_EQ(demangle("_ZN2ns3runEi"), "ns::run(int)");
  EXPECT_EQ(demangle("__solver_MOD_advance"), "solver::advance");
  EXPECT_EQ(demangle("_Zbroken"), "_Zbroken");
  EXPECT_EQ(demangle_type("St12out_of_range"), "std::out_of_range");
}

TEST(Words, RanksFoldIntoRanges) {
  EXPECT_EQ(report::name_rank(3), "rank 3");
  EXPECT_EQ(report::name_ranks(std::vector{0, 1, 2, 4, 5, 6, 7, 9}), "ranks 0-2,4-7,9");
  std::vector<int> even;
  for (int rank = 0; rank < 1000; rank += 2) even.push_back(rank);
  EXPECT_EQ(report::name_ranks(even), "ranks 0,2,4,6,8,10,12,14,16,18,20,22 and 488 more");
}

}  // namespace
}  // namespace ranktrace::analysis
