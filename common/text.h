// Text without allocation, locale or exceptions. A signal handler may call everything here.
#pragma once

#include <algorithm>
#include <array>
#include <climits>
#include <concepts>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string_view>

namespace ranktrace::common {

struct Hex {
  uint64_t value;
};

// A bounded, always terminated string. What does not fit is cut off.
template <size_t Capacity>
class Text {
 public:
  Text() { data_[0] = '\0'; }

  template <typename... Parts>
  static Text of(const Parts&... parts) {
    Text text;
    (void)(text << ... << parts);
    return text;
  }

  Text& operator<<(std::string_view part) {
    const size_t taken = std::min(part.size(), Capacity - 1 - size_);
    std::copy_n(part.data(), taken, data_.data() + size_);
    size_ += taken;
    data_[size_] = '\0';
    return *this;
  }
  Text& operator<<(char letter) { return *this << std::string_view(&letter, 1); }
  Text& operator<<(Hex number) { return append_digits(number.value, 16); }

  template <std::integral Number>
  Text& operator<<(Number number) {
    if (number >= 0) return append_digits(static_cast<uint64_t>(number), 10);
    return (*this << '-').append_digits(0 - static_cast<uint64_t>(number), 10);
  }

  operator std::string_view() const { return view(); }  // NOLINT(google-explicit-constructor)
  [[nodiscard]] std::string_view view() const { return {data_.data(), size_}; }
  [[nodiscard]] const char* c_str() const { return data_.data(); }
  [[nodiscard]] bool empty() const { return size_ == 0; }

 private:
  Text& append_digits(uint64_t value, unsigned base) {
    std::array<char, 20> digits{};
    size_t first = digits.size();
    do {
      digits[--first] = "0123456789abcdef"[value % base];
      value /= base;
    } while (value != 0);
    return *this << std::string_view(&digits[first], digits.size() - first);
  }

  size_t size_ = 0;
  std::array<char, Capacity> data_;
};

// One byte longer than the kernel accepts, so that a cut path fails instead of naming another file.
using Path = Text<PATH_MAX + 1>;

// `substr` can throw, which would tie the plugin to libstdc++.
constexpr std::string_view slice(std::string_view text, size_t from,
                                 size_t to = std::string_view::npos) {
  to = std::min(to, text.size());
  from = std::min(from, to);
  return {text.data() + from, to - from};
}

// Removes and returns everything up to the next separator.
constexpr std::string_view take_field(std::string_view& text, char separator) {
  const size_t end = std::min(text.find(separator), text.size());
  const std::string_view field = slice(text, 0, end);
  text = slice(text, end + 1);
  return field;
}

constexpr bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

constexpr std::string_view base_name(std::string_view path) {
  return slice(path, path.rfind('/') + 1);
}

constexpr std::string_view folder_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "." : slice(path, 0, slash);
}

constexpr std::optional<uint64_t> parse_unsigned(std::string_view digits) {
  if (digits.empty() || digits.size() > 19) return std::nullopt;
  uint64_t value = 0;
  for (const char digit : digits) {
    if (digit < '0' || digit > '9') return std::nullopt;
    value = value * 10 + static_cast<uint64_t>(digit - '0');
  }
  return value;
}

// Empty when the variable is unset.
inline std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Shows control characters as `\xNN`, so that a job's text cannot drive the terminal.
template <size_t Capacity>
void append_escaped(Text<Capacity>& out, std::string_view text) {
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte >= 0x20 && byte < 0x7f) {
      out << letter;
    } else {
      out << (byte < 0x10 ? "\\x0" : "\\x") << Hex{byte};
    }
  }
}

}  // namespace ranktrace::common
