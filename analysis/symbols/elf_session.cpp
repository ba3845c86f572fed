#include "analysis/symbols/elf_session.h"

#include <elfutils/libdwelf.h>
#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>

#include "common/clock.h"
#include "common/files.h"

namespace ranktrace::analysis {
namespace {

namespace fs = std::filesystem;

// Whether a file of that name lies in one of the places where libdwfl looks for one.
bool has_debug_file_named(const fs::path& binary, const char* link) {
  std::error_code ignored;
  const fs::path name = link != nullptr ? fs::path(link) : binary.filename().concat(".debug");
  const auto lies_in = [&](const fs::path& folder) {
    return fs::exists(folder / name, ignored) ||
           (link == nullptr && folder != binary.parent_path() &&
            fs::exists(folder / binary.filename(), ignored));
  };
  if (lies_in(binary.parent_path()) || lies_in(binary.parent_path() / ".debug")) return true;
  // Under the system's folder, any number of the path's first parts may be left out.
  const std::string folder = binary.parent_path() / "";
  for (size_t at = folder.find('/'); at != std::string::npos; at = folder.find('/', at + 1)) {
    if (lies_in("/usr/lib/debug" + folder.substr(at))) return true;
  }
  return false;
}

// When its search fails, libdwfl loads its download client, and with it curl and TLS. That takes
// longer than reading torch's symbols, so it is asked only if there is something to find.
int find_debug_file(Dwfl_Module* module, void** data, const char* name, Dwarf_Addr base,
                    const char* binary, const char* link, GElf_Word checksum, char** found) {
  const auto search = [&](auto* with) {
    return with(module, data, name, base, binary, link, checksum, found);
  };
  if (const int by_build_id = search(dwfl_build_id_find_debuginfo); by_build_id >= 0) {
    return by_build_id;
  }
  std::error_code ignored;
  const bool may_exist = binary == nullptr || has_debug_file_named(binary, link) ||
                         has_debug_file_named(fs::canonical(binary, ignored), link);
  return may_exist ? search(dwfl_standard_find_debuginfo) : -1;
}

// Separate debug files are found by build id and by .gnu_debuglink, in the usual folders.
constexpr Dwfl_Callbacks kCallbacks{.find_elf = dwfl_build_id_find_elf,
                                    .find_debuginfo = find_debug_file,
                                    .section_address = dwfl_offline_section_address,
                                    .debuginfo_path = nullptr};

std::string build_id_of(int descriptor) {
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(
      elf_begin(descriptor, ELF_C_READ_MMAP, nullptr), elf_end);
  const void* bytes = nullptr;
  const ssize_t size = elf ? dwelf_elf_gnu_build_id(elf.get(), &bytes) : 0;
  return size > 0 ? std::string(static_cast<const char*>(bytes), size) : std::string();
}

bool is_unchanged(const Module& module, int descriptor, const struct stat& status) {
  if (!module.build_id.empty()) return build_id_of(descriptor) == module.build_id;
  return status.st_size == module.stamp.size &&
         common::nanoseconds(status.st_mtim) == module.stamp.modified;
}

}  // namespace

ElfSession::ElfSession() : dwfl_(dwfl_begin(&kCallbacks), dwfl_end) {
  // A failing rank is waiting, so nothing is downloaded.
  unsetenv("DEBUGINFOD_URLS");
  if (!dwfl_) throw std::bad_alloc();
  dwfl_report_begin(dwfl_.get());
}

Dwfl_Module* ElfSession::add(const Module& module, uint64_t bias, std::string& problem) {
  if (!module.path.starts_with('/')) return nullptr;  // The vDSO.
  struct stat status {};
  const bool is_file = stat(module.path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
  common::File file = is_file ? common::File(module.path.c_str(), O_RDONLY) : common::File();
  if (!file) {
    problem = module.path + " is missing or unreadable here";
    return nullptr;
  }
  if (!is_unchanged(module, file.descriptor(), status)) {
    problem = module.path + " has changed since the job ran";
    return nullptr;
  }
  const char* path = module.path.c_str();
  Dwfl_Module* added = dwfl_report_elf(dwfl_.get(), path, path, file.descriptor(), bias, true);
  if (added != nullptr) file.release();
  return added;
}

Dwfl* ElfSession::finish() {
  dwfl_report_end(dwfl_.get(), nullptr, nullptr);
  return dwfl_.get();
}

}  // namespace ranktrace::analysis
