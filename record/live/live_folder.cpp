#include "record/live/live_folder.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "common/ownership.h"
#include "common/settings.h"
#include "record/image.h"

namespace ranktrace::record {

using common::File;
using common::Path;

namespace {

// A container's default /dev/shm is 64 MiB, all of which its data loaders may need.
bool has_roomy_shared_memory() {
  struct statfs volume {};
  return statfs("/dev/shm", &volume) == 0 && access("/dev/shm", W_OK) == 0 &&
         volume.f_blocks * static_cast<uint64_t>(volume.f_bsize) >= (1ULL << 30);
}

template <typename Item>
bool can_hold(const format::Section& section) {
  return section.size >= sizeof(Item) && section.offset % alignof(Item) == 0;
}

uint32_t history_to_keep(const Path& record) {
  const LiveHeader header(record);
  const bool ended_well = header && header->end.how == Ending::exit && header->end.code == 0;
  return ended_well ? affordable_history(header->identity.world_size) : kWholeHistory;
}

}  // namespace

Path live_root() {
  std::string_view base = common::text_of(common::setting::kLiveDir);
  if (base.empty()) base = has_roomy_shared_memory() ? "/dev/shm" : "/tmp";
  Path root;
  if (std::array<char, PATH_MAX> here{};
      base[0] != '/' && getcwd(here.data(), here.size()) != nullptr) {
    root << here.data() << '/';
  }
  return root << base << "/ranktrace-" << geteuid();
}

bool is_private_root(const Path& root) {
  struct stat status {};
  if (lstat(root.c_str(), &status) != 0) return false;
  const bool is_private = S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
                          (status.st_mode & 077) == 0 && common::foreign_part_of(root).empty();
  if (!is_private) errno = EPERM;
  return is_private;
}

bool prepare_live_root(const Path& root) {
  return common::make_folders(root) && is_private_root(root);
}

Path read_link(const Path& link) {
  std::array<char, PATH_MAX> target{};
  return readlink(link.c_str(), target.data(), target.size() - 1) > 0 ? Path::of(target.data())
                                                                      : Path();
}

bool has_watcher(std::string_view folder) {
  return static_cast<bool>(common::open_own(bell_path(folder).c_str(), O_WRONLY));
}

void ring_bell(std::string_view folder) {
  // Being a reader too rules out SIGPIPE.
  const File bell = common::open_own(bell_path(folder).c_str(), O_RDWR);
  if (bell) common::write_all(bell.descriptor(), "!");
}

LiveHeader::LiveHeader(const Path& path) {
  const File file(path.c_str(), O_RDWR | O_NONBLOCK | O_NOCTTY);
  struct stat status {};
  if (!file || fstat(file.descriptor(), &status) != 0) return;
  if (status.st_uid != geteuid()) return;
  format::Directory directory{};
  if (Source(file.descriptor(), status.st_size).read_start(directory) < directory_size(0) ||
      directory.magic != format::kMagic || directory.version != format::kVersion ||
      directory.seal != 0 || !is_sound(directory))
    return;
  const format::Section header = find_section(directory, format::SectionKind::header);
  const format::Section control = find_section(directory, format::SectionKind::control);
  const format::Section groups = find_section(directory, format::SectionKind::groups);
  const size_t size = std::max(
      {header.offset + header.size, control.offset + control.size, groups.offset + groups.size});
  if (!can_hold<format::Header>(header) || !can_hold<format::Control>(control) ||
      size > static_cast<size_t>(status.st_size))
    return;
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor(), 0);
  if (memory == MAP_FAILED) return;
  mapping_ = {static_cast<char*>(memory), size};
  header_ = reinterpret_cast<format::Header*>(&mapping_[header.offset]);
  control_ = reinterpret_cast<format::Control*>(&mapping_[control.offset]);
  if (groups.item_size == sizeof(format::Group) && can_hold<format::Group>(groups)) {
    groups_ = {reinterpret_cast<format::Group*>(&mapping_[groups.offset]),
               groups.size / groups.item_size};
  }
}

LiveHeader::~LiveHeader() {
  if (header_ != nullptr) munmap(mapping_.data(), mapping_.size());
}

bool save_record(const Path& record, std::string_view save_folder, Unwinder* unwinder,
                 uint32_t round) {
  Image image;
  if (const LoadResult result = image.load(record.c_str(), history_to_keep(record));
      result != LoadResult::ok) {
    if (result != LoadResult::unreadable) errno = EBADMSG;
    return false;
  }
  image.mark_as_answer(round);
  return common::make_own_folder(save_folder) &&
         image.save(Path::of(save_folder, '/', common::base_name(record)), unwinder);
}

bool save_records(std::string_view folder, std::string_view save_folder, Unwinder* unwinder,
                  uint32_t round) {
  int error = 0;
  common::for_each_name(Path::of(folder).c_str(), [&](std::string_view name) {
    if (name.ends_with(kRecordSuffix) &&
        !save_record(Path::of(folder, '/', name), save_folder, unwinder, round)) {
      error = errno;
    }
  });
  errno = error;
  return error == 0;
}

}  // namespace ranktrace::record
