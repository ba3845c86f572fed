// Several sealed records as one compressed piece, for a shared folder or a bundle.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace ranktrace::record {

inline constexpr std::string_view kPackSuffix = ".pack";
inline constexpr std::string_view kPackMagic = "RANKPAK1";
inline constexpr size_t kMaxPackBytes = size_t{512} << 20;  // Before compression.

enum class PartKind : uint32_t {
  record = 1,
  resolved,
  difference,  // A record, XORed with the pack's first record of its size. `unpack` restores it.
};

struct Part {
  PartKind kind;
  std::string_view bytes;
};

class PackWriter {
 public:
  // False if the pack has no room for it.
  bool add(PartKind kind, std::string_view bytes);

  // Of a record that is like an earlier one, only what differs takes room once it is compressed.
  bool add_merged(std::string_view record);

  [[nodiscard]] size_t size() const { return content_.size(); }

  // The pack's bytes. The writer is then empty again.
  std::string finish();

 private:
  std::string content_;
  std::map<size_t, size_t> first_of_size_;  // Where that record is in `content_`.
};

// How many bytes it expands to. Throws ReadError.
size_t unpacked_size(std::string_view pack);

// The parts point into `content`. Throws ReadError.
std::vector<Part> unpack(std::string_view pack, std::string& content);

}  // namespace ranktrace::record
