#include "common/adapter_cache.h"

#include <sys/stat.h>

#include "common/files.h"
#include "common/hash.h"
#include "common/ownership.h"
#include "common/settings.h"

namespace ranktrace::common {
namespace {

Path cache_folder() {
  if (const auto chosen = text_of(setting::kCacheDir); !chosen.empty()) return Path::of(chosen);
  if (const auto cache = environment("XDG_CACHE_HOME"); !cache.empty()) {
    return Path::of(cache, "/ranktrace");
  }
  const auto home = environment("HOME");
  return home.empty() ? Path() : Path::of(home, "/.cache/ranktrace");
}

bool is_protected(const Path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && (status.st_uid == geteuid() || status.st_uid == 0) &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

Path adapter_path(std::string_view torch_folder) {
  std::array<char, 2048> buffer{};
  const auto version = read_start(Path::of(torch_folder, "/version.py").c_str(), buffer);
  const Path cache = cache_folder();
  if (version.empty() || cache.empty()) return {};

  uint64_t key = mix_text(mix_text(0, RANKTRACE_ADAPTER_DIGEST), version);
  for (const char* library : {"/lib/libtorch_cpu.so", "/lib/libc10.so"}) {
    struct stat status {};
    if (stat(Path::of(torch_folder, library).c_str(), &status) != 0) return {};
    key = mix(key, static_cast<uint64_t>(status.st_size));
  }
  return Path::of(cache, "/torch-", Hex{key}, "/libranktrace_torch.so");
}

Path exposed_part_of_cache(const Path& adapter) {
  const Path folder = Path::of(folder_of(adapter));
  const Path exposed = exposed_part_of(folder);
  return exposed.empty() && !is_protected(folder) ? folder : exposed;
}

bool is_trusted_adapter(const Path& adapter) {
  return is_protected(adapter) && is_protected(Path::of(folder_of(adapter))) &&
         exposed_part_of(adapter).empty();
}

}  // namespace ranktrace::common
