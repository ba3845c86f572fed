#include "record/bundle/pack.h"

#include <zstd.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>

#include "record/bytes.h"

namespace ranktrace::record {
namespace {

struct PartHead {
  PartKind kind;
  uint32_t size;
};

void flip_by(const char* base, char* bytes, size_t size) {
  std::transform(bytes, bytes + size, base, bytes, std::bit_xor<char>());
}

ReadError damaged_pack() { return ReadError("the pack is truncated or damaged; copy it again"); }

}  // namespace

bool PackWriter::add(PartKind kind, std::string_view bytes) {
  if (content_.size() + sizeof(PartHead) + bytes.size() > kMaxPackBytes) return false;
  content_.append(bytes_of(PartHead{kind, static_cast<uint32_t>(bytes.size())})).append(bytes);
  if (kind == PartKind::record) first_of_size_.try_emplace(bytes.size(), size() - bytes.size());
  return true;
}

bool PackWriter::add_merged(std::string_view record) {
  const auto first = first_of_size_.find(record.size());
  if (first == first_of_size_.end()) return add(PartKind::record, record);
  if (!add(PartKind::difference, record)) return false;
  flip_by(&content_[first->second], &content_[size() - record.size()], record.size());
  return true;
}

std::string PackWriter::finish() {
  const std::string content = std::exchange(content_, {});
  first_of_size_.clear();
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                     ZSTD_freeCCtx);
  if (!context) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::string frame(ZSTD_compressBound(content.size()), '\0');
  const size_t size =
      ZSTD_compress2(context.get(), frame.data(), frame.size(), content.data(), content.size());
  if (ZSTD_isError(size) != 0) throw std::runtime_error(ZSTD_getErrorName(size));
  return std::string(kPackMagic).append(frame, 0, size);
}

size_t unpacked_size(std::string_view pack) {
  if (!pack.starts_with(kPackMagic))
    throw ReadError("this is no pack of records that this ranktrace reads; it may be newer");
  pack.remove_prefix(kPackMagic.size());
  const auto size = ZSTD_getFrameContentSize(pack.data(), pack.size());
  if (size >= ZSTD_CONTENTSIZE_ERROR) throw damaged_pack();
  if (size > kMaxPackBytes) throw ReadError("the pack expands to more than 512 MiB");
  return size;
}

std::vector<Part> unpack(std::string_view pack, std::string& content) {
  const size_t size = unpacked_size(pack);
  pack.remove_prefix(kPackMagic.size());
  content.resize(size);
  if (ZSTD_decompress(content.data(), size, pack.data(), pack.size()) != size) throw damaged_pack();

  std::vector<Part> parts;
  std::map<size_t, const char*> first_of_size;
  for (std::string_view rest = content; !rest.empty();) {
    auto head = take<PartHead>(rest);
    if (head.size == 0 || head.size > rest.size()) throw damaged_pack();
    if (head.kind == PartKind::record) first_of_size.try_emplace(head.size, rest.data());
    if (head.kind == PartKind::difference) {
      if (!first_of_size.contains(head.size)) throw damaged_pack();
      flip_by(first_of_size[head.size], &content[size - rest.size()], head.size);
      head.kind = PartKind::record;
    }
    parts.push_back({head.kind, rest.substr(0, head.size)});
    rest.remove_prefix(head.size);
  }
  return parts;
}

}  // namespace ranktrace::record
