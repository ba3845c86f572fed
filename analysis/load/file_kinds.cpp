#include "analysis/load/file_kinds.h"

#include <sys/stat.h>

#include "analysis/load/flight/dump.h"
#include "common/files.h"
#include "common/text.h"
#include "record/bundle/bundle.h"
#include "record/bundle/pack.h"
#include "record/live/live_folder.h"

namespace ranktrace::analysis {
namespace {

constexpr size_t kBlockSize = size_t{64} << 10;

std::string block_at(const common::File& file, size_t offset) {
  std::string block(kBlockSize, '\0');
  block.resize(common::read_at(file.descriptor(), block, offset));
  return block;
}

// PowerShell saves text as UTF-16.
bool has_bundle_mark(std::string block) {
  std::erase(block, '\0');
  return common::contains(block, record::kBundleMark);
}

}  // namespace

FileKind kind_by_name(std::string_view name) {
  return name.ends_with(record::kRecordSuffix) ? FileKind::record
         : name.ends_with(record::kPackSuffix) ? FileKind::pack
                                               : FileKind::other;
}

FileKind kind_by_content(const std::string& path, bool is_named) {
  const common::File file(path.c_str(), O_RDONLY | O_NONBLOCK);
  struct stat status {};
  if (!file || fstat(file.descriptor(), &status) != 0 || !S_ISREG(status.st_mode))
    return FileKind::other;
  const std::string start = block_at(file, 0);
  if (start.starts_with({record::format::kMagic.data(), record::format::kMagic.size()}))
    return FileKind::record;
  if (start.starts_with(record::kPackMagic)) return FileKind::pack;
  if (flight::looks_like_dump(start) || (is_named && flight::is_pickle(start)))
    return FileKind::dump;
  if (has_bundle_mark(start)) return FileKind::bundle;

  constexpr size_t kStep = kBlockSize - record::kBundleLineSize;
  const size_t size = status.st_size;
  if (size <= kBlockSize || size > record::kMaxBundleBytes) return FileKind::other;
  for (size_t offset = is_named ? kStep : size - kStep; offset < size; offset += kStep) {
    if (has_bundle_mark(block_at(file, offset))) return FileKind::bundle;
  }
  return FileKind::other;
}

}  // namespace ranktrace::analysis
