// A path that a setting names and another program reads. Whatever is wrong with it costs one
// warning, and no more than a moment.
#pragma once

#include <functional>
#include <future>
#include <string>

#include "common/settings.h"

namespace ranktrace::watcher {

class Target {
 public:
  explicit Target(const common::Setting& setting)
      : name_(setting.name), path_(common::text_of(setting)) {}

  explicit operator bool() const { return !path_.empty(); }

  // It throws if it fails. It may outlive its caller, so it must own what it uses.
  using Change = std::function<void(const std::string& path)>;

  // A relative path starts at `folder`. Does nothing while an earlier change still hangs, as on a
  // file server that is down.
  void apply(const std::string& folder, Change change);

 private:
  void warn_once(std::string_view trouble);

  const char* name_;
  std::string path_;
  std::future<void> pending_;
  bool has_warned_ = false;
};

// These three throw if they fail, and write only to regular files.

// By rename, and for every user to read.
void replace_public_file(const std::string& path, std::string_view bytes);

// All of the line, or none of it.
void append_line(const std::string& path, std::string_view line);

// For a file that is a mount point, which no rename can replace.
void overwrite_in_place(const std::string& path, std::string text);

}  // namespace ranktrace::watcher
