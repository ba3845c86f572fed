// Finds the name that a mistyped one stands for. A signal handler may call everything here.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <string_view>

namespace ranktrace::common {

constexpr char lower_case(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

constexpr bool equal_in_any_case(std::string_view left, std::string_view right) {
  return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                    [](char one, char other) { return lower_case(one) == lower_case(other); });
}

// A longer word is far from every other.
inline constexpr size_t kMaxSpelling = 48;

// How many letters must be added, dropped, replaced or swapped with a neighbour. Case is free.
constexpr size_t count_slips(std::string_view typed, std::string_view name) {
  if (std::max(typed.size(), name.size()) > kMaxSpelling) return kMaxSpelling;
  const auto same = [&](size_t in_typed, size_t in_name) {
    return lower_case(typed[in_typed]) == lower_case(name[in_name]);
  };
  std::array<size_t, kMaxSpelling + 1> older{};
  std::array<size_t, kMaxSpelling + 1> old{};
  std::array<size_t, kMaxSpelling + 1> row{};
  std::iota(row.begin(), row.end(), 0);
  for (size_t down = 0; down < typed.size(); ++down) {
    older = old;
    old = row;
    row[0] = down + 1;
    for (size_t at = 0; at < name.size(); ++at) {
      size_t least = std::min({old[at + 1] + 1, row[at] + 1, old[at] + (same(down, at) ? 0 : 1)});
      if (down > 0 && at > 0 && same(down, at - 1) && same(down - 1, at))
        least = std::min(least, older[at - 1] + 1);
      row[at + 1] = least;
    }
  }
  return row[name.size()];
}

// Of the names that it is shown, keeps the nearest that `typed` could be a slip for, or a start of.
class NearestName {
 public:
  // The first `common_start` letters, which all names share, buy no tolerance.
  explicit constexpr NearestName(std::string_view typed, size_t common_start = 0)
      : typed_(typed), common_start_(common_start) {}

  constexpr void consider(std::string_view name) {
    const size_t letters = name.size() - std::min(name.size(), common_start_);
    const size_t tolerance = letters <= 5 ? 1 : letters <= 11 ? 2 : 3;
    const size_t slips = count_slips(typed_, name);
    const bool is_start = typed_.size() >= common_start_ + 3 && typed_.size() < name.size() &&
                          equal_in_any_case(typed_, {name.data(), typed_.size()});
    if ((slips <= tolerance || is_start) && (name_.empty() || slips < slips_)) {
      name_ = name;
      slips_ = slips;
    }
  }

  // Empty if none was near.
  [[nodiscard]] constexpr std::string_view name() const { return name_; }

 private:
  std::string_view typed_;
  size_t common_start_;
  std::string_view name_;
  size_t slips_ = 0;
};

}  // namespace ranktrace::common
