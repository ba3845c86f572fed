#include "record/bundle/pack.h"

#include <zstd.h>

#include <memory>

#include <utility>

#include "record/bytes.h"

namespace ranktrace::record {
namespace {

struct PartHead {
  PartKind kind;
  uint32_t size;
};

}  // namespace

bool PackWriter::add(PartKind kind, std::string_view bytes) {
  if (content_.size() + sizeof(PartHead) + bytes.size() > kMaxPackBytes) return false;
  content_.append(bytes_of(PartHead{kind, static_cast<uint32_t>(bytes.size())})).append(bytes);
  return true;
}

std::string PackWriter::finish() {
  const std::string content = std::exchange(content_, {});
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

std::vector<Part> unpack(std::string_view pack, std::string& content) {
  if (!pack.starts_with(kPackMagic))
    throw ReadError("this is no pack of records that this ranktrace reads; it may be newer");
  pack.remove_prefix(kPackMagic.size());
  const auto size = ZSTD_getFrameContentSize(pack.data(), pack.size());
  const auto damaged = [] { return ReadError("the pack is truncated or damaged; copy it again"); };
  if (size >= ZSTD_CONTENTSIZE_ERROR) throw damaged();
  if (size > kMaxPackBytes) throw ReadError("the pack expands to more than 512 MiB");
  content.resize(size);
  if (ZSTD_decompress(content.data(), size, pack.data(), pack.size()) != size) throw damaged();

  std::vector<Part> parts;
  for (std::string_view rest = content; !rest.empty();) {
    const auto head = take<PartHead>(rest);
    if (head.size == 0 || head.size > rest.size()) throw damaged();
    parts.push_back({head.kind, rest.substr(0, head.size)});
    rest.remove_prefix(head.size);
  }
  return parts;
}

}  // namespace ranktrace::record
