// Several sealed records as one compressed piece, for a shared folder or a bundle.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ranktrace::record {

inline constexpr std::string_view kPackSuffix = ".pack";
inline constexpr std::string_view kPackMagic = "RANKPAK1";
inline constexpr size_t kMaxPackBytes = size_t{512} << 20;  // Before compression.

enum class PartKind : uint32_t { record = 1, resolved };

struct Part {
  PartKind kind;
  std::string_view bytes;
};

class PackWriter {
 public:
  // False if the pack has no room for it.
  bool add(PartKind kind, std::string_view bytes);

  [[nodiscard]] size_t size() const { return content_.size(); }

  // The pack's bytes. The writer is then empty again.
  std::string finish();

 private:
  std::string content_;
};

// The parts point into `content`. Throws ReadError.
std::vector<Part> unpack(std::string_view pack, std::string& content);

}  // namespace ranktrace::record
