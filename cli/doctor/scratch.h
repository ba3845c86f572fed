// A temporary folder, and programs that run in it as if no job, launcher or scheduler were around.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "cli/doctor/supervisor.h"
#include "common/timing.h"

namespace ranktrace::cli::doctor {

using Variables = std::map<std::string, std::string>;

struct Run {
  Outcome outcome = Outcome::failed;
  std::string output;

  [[nodiscard]] bool succeeded() const { return outcome == Outcome::succeeded; }
};

// As find_program, but the path also holds in another folder.
std::string locate(const std::string& program);

// The source of a file in programs/.
std::string_view embedded_program(std::string_view name);

class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

  // Writes out an embedded program, and gives its path.
  [[nodiscard]] std::string add_program(std::string_view name) const;

  // The first word is an absolute path.
  [[nodiscard]] Run run(const std::vector<std::string>& words, const Variables& variables = {},
                        int64_t limit = timing::kDoctorQuestion) const;

  // The output is what `question` returns, in a child: a driver may hang or crash its caller.
  [[nodiscard]] Run ask(const std::function<std::string()>& question) const;

 private:
  [[nodiscard]] Run capture(const std::function<int()>& body, int64_t limit) const;

  HeldSignals signals_;
  std::filesystem::path folder_;
};

}  // namespace ranktrace::cli::doctor
