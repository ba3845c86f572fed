// Takes values out of bytes that may be damaged. It throws, so no code in a rank may use it.
#pragma once

#include <array>
#include <cstring>
#include <stdexcept>
#include <string>

namespace ranktrace::record {

// Says what is wrong with the file and what to do, without its path.
class ReadError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline void require(bool sound, const char* part) {
  if (!sound) throw ReadError(std::string("the record is damaged: bad ") + part);
}

// Removes one item from the front of `bytes`.
template <typename Item>
Item take(std::string_view& bytes) {
  require(bytes.size() >= sizeof(Item), "entry size");
  Item item;
  std::memcpy(&item, bytes.data(), sizeof item);
  bytes.remove_prefix(sizeof item);
  return item;
}

template <typename Item>
std::string_view bytes_of(const Item& item) {
  return {reinterpret_cast<const char*>(&item), sizeof item};
}

template <size_t Size>
std::string text_in(const std::array<char, Size>& field) {
  return {field.data(), strnlen(field.data(), Size)};
}

}  // namespace ranktrace::record
