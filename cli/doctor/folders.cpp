// Where records and fleet output go. No folder is made, and no file is left.
#include <fmt/format.h>
#include <sys/vfs.h>

#include <cstring>
#include <filesystem>

#include "cli/doctor/checks.h"
#include "common/ownership.h"
#include "common/settings.h"
#include "record/live/live_folder.h"
#include "record/live/writer.h"

namespace ranktrace::cli::doctor {
namespace {

namespace fs = std::filesystem;
namespace setting = common::setting;

struct FileSystem {
  uint32_t magic;
  std::string_view name;
};

constexpr std::array kNetworkFileSystems{
    FileSystem{0x6969, "NFS"},      FileSystem{0x0bd00bd0, "Lustre"},
    FileSystem{0x47504653, "GPFS"}, FileSystem{0x19830326, "BeeGFS"},
    FileSystem{0x00c36400, "Ceph"}, FileSystem{0xaad7aaea, "PanFS"},
    FileSystem{0xff534d42, "CIFS"}, FileSystem{0xfe534d42, "SMB2"},
    FileSystem{0x5346414f, "AFS"}};

// A job makes the rest of the path.
fs::path existing_part_of(fs::path path) {
  std::error_code ignored;
  while (!fs::exists(fs::symlink_status(path, ignored)) && path.has_relative_path())
    path = path.parent_path();
  return path;
}

// Empty for any other.
std::string_view network_file_system_of(const fs::path& path) {
  struct statfs volume {};
  if (statfs(existing_part_of(path).c_str(), &volume) != 0) return {};
  for (const FileSystem& known : kNetworkFileSystems) {
    if (known.magic == static_cast<uint32_t>(volume.f_type)) return known.name;
  }
  return {};
}

fs::path trial_file_in(const fs::path& folder) {
  return existing_part_of(folder) / fmt::format(".ranktrace-doctor-{}-{}", getpid(), common::now());
}

// These give 0, or the error.
int try_record_in(const fs::path& folder) {
  const fs::path trial = trial_file_in(folder);
  record::Writer writer;
  const int error = writer.create(trial.c_str(), {}) ? 0 : errno;
  if (error == 0) writer.close();
  unlink(trial.c_str());
  return error;
}

int try_file_in(const fs::path& folder) {
  const fs::path trial = trial_file_in(folder);
  const common::File file(trial.c_str(), O_WRONLY | O_CREAT | O_EXCL);
  const int error = file && common::write_all(file.descriptor(), "!") ? 0 : errno;
  if (file) unlink(trial.c_str());
  return error;
}

// An existing one may be a pipe or a device, so it is not opened.
int try_file(const fs::path& path) {
  std::error_code ignored;
  if (!fs::exists(path, ignored)) return try_file_in(path.parent_path());
  if (fs::is_directory(path, ignored)) return EISDIR;
  return access(path.c_str(), W_OK) == 0 ? 0 : errno;
}

std::string cannot_write(const fs::path& path, int error) {
  return fmt::format("cannot write {} ({})", path.native(), std::strerror(error));
}

Check check_live_folder() {
  constexpr const char* kTopic = "live folder";
  constexpr const char* kRemedy =
      "set RANKTRACE_LIVE_DIR to a node-local folder of yours with room";
  const common::Path root = record::live_root();
  const fs::path path = root.view();
  const bool is_private = existing_part_of(path) == path ? record::is_private_root(root)
                                                         : common::foreign_part_of(root).empty();
  if (!is_private) {
    return {Health::problem, kTopic,
            fmt::format("tracing will be off: {} is not yours alone", root.view()), kRemedy};
  }
  if (const int error = try_record_in(path))
    return {Health::problem, kTopic, "tracing will be off: " + cannot_write(path, error), kRemedy};
  if (const std::string_view network = network_file_system_of(path); !network.empty()) {
    return {Health::problem, kTopic,
            fmt::format("{} is on {}, but the records of running ranks have to be node-local",
                        root.view(), network),
            kRemedy};
  }
  return {Health::ok, kTopic, path};
}

Check check_kept_folder() {
  constexpr const char* kTopic = "records";
  const std::string_view chosen = common::text_of(setting::kDir);
  const fs::path path = fs::absolute(common::records_folder());
  if (const int error = try_file_in(path)) {
    constexpr const char* kRemedy = "set RANKTRACE_DIR to a folder of yours with room";
    const bool is_full = error == ENOSPC || error == EDQUOT;
    const char* effect = is_full ? "no job will be kept: " : "tracing will be off: ";
    if (!chosen.empty())
      return {Health::problem, kTopic, effect + cannot_write(path, error), kRemedy};
    return {Health::warning, kTopic,
            cannot_write(path, error) + ", so a failed job's records stay in the live folder",
            kRemedy};
  }
  if (chosen.empty()) {
    return {Health::ok, kTopic,
            path.native() + ", for failed jobs; several nodes need a shared RANKTRACE_DIR"};
  }
  const std::string_view network = network_file_system_of(path);
  return {Health::ok, kTopic,
          network.empty()
              ? path.native() + "; a live verdict across nodes needs all of them to see it"
              : fmt::format("{}, on {}", path.native(), network)};
}

void check_output(Checks& checks, const common::Setting& output, int (*trial)(const fs::path&)) {
  if (common::text_of(output).empty()) return;
  const fs::path path = fs::absolute(common::text_of(output));
  if (const int error = trial(path)) {
    checks.push_back({Health::warning, "output", cannot_write(path, error),
                      fmt::format("set {} to a path that you can write", output.name)});
  }
}

}  // namespace

Checks check_folders() {
  Checks checks{check_live_folder(), check_kept_folder()};
  check_output(checks, setting::kMetricsDir, try_file_in);
  check_output(checks, setting::kOtlpFile, try_file);
  check_output(checks, setting::kTerminationLog, try_file);
  return checks;
}

}  // namespace ranktrace::cli::doctor
