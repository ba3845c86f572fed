#include "plugin/python/line_table.h"

namespace ranktrace::plugin::python {
namespace {

class Bytes {
 public:
  explicit Bytes(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  [[nodiscard]] bool empty() const { return next_ >= bytes_.size(); }
  int byte() { return empty() ? 0 : bytes_[next_++]; }

  // Six bits a byte, lowest first; bit 6 says that more follow.
  int number() {
    unsigned value = 0;
    for (unsigned shift = 0; shift < 30; shift += 6) {
      const auto part = static_cast<unsigned>(byte());
      value |= (part & 63U) << shift;
      if ((part & 64U) == 0) break;
    }
    return static_cast<int>(value);
  }

  int signed_number() {
    const int value = number();
    return (value & 1) != 0 ? -(value >> 1) : value >> 1;
  }

 private:
  std::span<const uint8_t> bytes_;
  size_t next_ = 0;
};

// A table that was freed meanwhile may hold any numbers, so the sum wraps.
int moved(int line, int step) {
  return static_cast<int>(static_cast<unsigned>(line) + static_cast<unsigned>(step));
}

// Reads the rest of one entry, whose form is named in its first byte, and moves `line` on.
Position read_entry(Bytes& bytes, int form, int& line) {
  enum { kOneLine = 10, kNoColumns = 13, kLong = 14, kNoLocation = 15 };
  if (form == kNoLocation) return {};
  if (form == kNoColumns) {
    line = moved(line, bytes.signed_number());
    return {line, line};
  }
  if (form == kLong) {
    line = moved(line, bytes.signed_number());
    return {line, moved(line, bytes.number()), bytes.number() - 1, bytes.number() - 1};
  }
  if (form >= kOneLine) {
    line = moved(line, form - kOneLine);
    return {line, line, bytes.byte(), bytes.byte()};
  }
  const int packed = bytes.byte();
  const int column = form * 8 + (packed >> 4 & 7);
  return {line, line, column, column + (packed & 15)};
}

}  // namespace

Position find_line(std::span<const uint8_t> table, int first_line, int offset) {
  constexpr int kNoLine = -128;
  int line = first_line;
  int end = 0;
  for (Bytes bytes(table); !bytes.empty();) {
    end += bytes.byte();
    const int stored = bytes.byte();
    const int step = stored < 128 ? stored : stored - 256;
    if (step != kNoLine) line = moved(line, step);
    if (offset < end) return step == kNoLine ? Position{} : Position{line, line};
  }
  return {};
}

Position find_position(std::span<const uint8_t> table, int first_line, int offset) {
  int line = first_line;
  int end = 0;
  for (Bytes bytes(table); !bytes.empty();) {
    const int head = bytes.byte();
    end += ((head & 7) + 1) * 2;
    const Position position = read_entry(bytes, head >> 3 & 15, line);
    if (offset < end) return position;
  }
  return {};
}

}  // namespace ranktrace::plugin::python
