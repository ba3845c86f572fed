#include "record/bundle/bundle.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <map>
#include <optional>

#include "common/hash.h"
#include "common/text.h"
#include "record/bytes.h"

namespace ranktrace::record {
namespace {

constexpr std::string_view kDigits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr size_t kLineSize = kBundleLineSize - 1;

// A line is the mark, then this in base 64.
struct Piece {
  uint64_t check;  // The hash of the piece with this field 0.
  uint64_t pack;
  uint32_t offset;
  uint32_t pack_size;
  std::array<char, 344> bytes;
};
constexpr size_t kTextSize = kBundleMark.size() + (sizeof(Piece) * 8 + 5) / 6;
static_assert(kTextSize <= kLineSize);

uint64_t check_of(Piece piece) {
  piece.check = 0;
  return common::mix_text(0, bytes_of(piece));
}

std::string line_of(const Piece& piece) {
  std::string line(kBundleMark);
  uint32_t bits = 0;
  int count = 0;
  for (const char byte : bytes_of(piece)) {
    bits = bits << 8 | static_cast<uint8_t>(byte);
    for (count += 8; count >= 6; count -= 6) line += kDigits[bits >> (count - 6) & 63];
  }
  if (count > 0) line += kDigits[bits << (6 - count) & 63];
  line.resize(kLineSize, '=');
  return line + '\n';
}

std::optional<Piece> piece_of(std::string_view line) {
  static const auto values = [] {
    std::array<uint8_t, 256> table{};
    for (size_t value = 0; value < kDigits.size(); ++value)
      table[static_cast<uint8_t>(kDigits[value])] = value;
    return table;
  }();
  if (line.size() != kLineSize || !line.starts_with(kBundleMark) ||
      line.find_last_not_of('=') + 1 != kTextSize)
    return std::nullopt;
  std::array<char, sizeof(Piece)> bytes{};
  size_t size = 0;
  uint32_t bits = 0;
  int count = 0;
  for (size_t at = kBundleMark.size(); size < bytes.size(); ++at) {
    bits = bits << 6 | values[static_cast<uint8_t>(line[at])];
    if ((count += 6) >= 8) bytes[size++] = static_cast<char>(bits >> (count -= 8));
  }
  const auto piece = std::bit_cast<Piece>(bytes);
  return piece.check == check_of(piece) ? std::optional(piece) : std::nullopt;
}

// Open MPI forwards a node's output in blocks, so a line may be torn and its end come later.
class Assembler {
 public:
  // `stretch` starts at a mark or a line's start, and ends before the next of either.
  void add(std::string_view stretch, bool ends_line) {
    if (keep(stretch)) return;
    // The longest end that fits is the right one: a short one may be mere padding.
    auto mended = heads_.end();
    for (auto head = heads_.begin(); ends_line && head != heads_.end(); ++head) {
      const size_t lacking = kLineSize - head->size();
      if (lacking <= stretch.size() && (mended == heads_.end() || head->size() < mended->size()) &&
          keep(std::string(*head).append(stretch.substr(stretch.size() - lacking))))
        mended = head;
    }
    if (mended != heads_.end()) {
      stretch.remove_suffix(kLineSize - mended->size());
      heads_.erase(mended);
    }
    if (!stretch.starts_with(kBundleMark.front()) || keep(stretch) || stretch.size() > kLineSize)
      return;
    if (heads_.size() == kMaxTornLines) heads_.pop_front();
    heads_.push_back(stretch);
  }

  Bundle finish() && {
    Bundle bundle;
    for (const auto& [id, pieces] : packs_) {
      std::string pack;
      for (const auto& [offset, piece] : pieces) {
        if (offset == pack.size()) pack.append(piece.bytes.data(), piece.bytes.size());
      }
      if (const size_t size = pieces.begin()->second.pack_size; pack.size() >= size) {
        bundle.packs.push_back(pack.substr(0, size));
      } else {
        ++bundle.incomplete_packs;
      }
    }
    return bundle;
  }

 private:
  static constexpr size_t kMaxTornLines = 4096;

  bool keep(std::string_view line) {
    const auto piece = piece_of(line);
    if (piece) packs_[piece->pack].emplace(piece->offset, *piece);
    return piece.has_value();
  }

  std::deque<std::string_view> heads_;
  std::map<uint64_t, std::map<uint32_t, Piece>> packs_;
};

}  // namespace

std::string as_bundle_lines(std::string_view pack) {
  const uint64_t id = common::mix_text(0, pack);
  std::string lines;
  for (size_t offset = 0; offset < pack.size(); offset += sizeof(Piece::bytes)) {
    Piece piece{0, id, static_cast<uint32_t>(offset), static_cast<uint32_t>(pack.size()), {}};
    pack.copy(piece.bytes.data(), piece.bytes.size(), offset);
    piece.check = check_of(piece);
    lines += line_of(piece);
  }
  return lines;
}

Bundle read_bundle(std::string text) {
  // A terminal adds the first, and PowerShell's UTF-16 the second.
  std::erase_if(text, [](char letter) { return letter == '\r' || letter == '\0'; });
  Assembler assembler;
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view line = common::take_field(rest, '\n');
    line = line.substr(0, line.find_last_not_of(" \t") + 1);
    for (size_t mark = 0; (mark = line.find(kBundleMark.front(), 1)) != std::string_view::npos;
         line.remove_prefix(mark)) {
      assembler.add(line.substr(0, mark), false);
    }
    assembler.add(line, true);
  }
  return std::move(assembler).finish();
}

}  // namespace ranktrace::record
