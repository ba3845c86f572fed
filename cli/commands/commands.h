// The subcommands. Each returns the exit status, and throws std::exception for bad input.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ranktrace::cli {

inline constexpr int kExitHealthy = 0;
inline constexpr int kExitFinding = 1;
inline constexpr int kExitBadInput = 2;

struct ReadOptions {
  std::vector<std::string> paths;
  std::string format = "text";
  uint32_t history = 0;  // 0: what the job's size affords.
  bool full = false;
  bool raw = false;
  bool operations = false;
  bool watch = false;
};

struct RunOptions {
  std::vector<std::string> command;
  std::string folder;
  std::string python;
};

struct CollectOptions {
  std::vector<std::string> paths;
  uint32_t history = 0;
  bool raw = false;
};

struct DoctorOptions {
  std::string version;
  std::string python;
  std::string self_test;  // "torch", "mpi" or "none"; empty for the first that is here.
  uint32_t seconds = 120;
};

int collect_command(const CollectOptions& options);
int doctor_command(const DoctorOptions& options);
int report_command(const ReadOptions& options);
int status_command(const ReadOptions& options);
int stacks_command(const ReadOptions& options);
int throws_command(const ReadOptions& options);
int run_command(const RunOptions& options);
int path_command(const std::string& python);

}  // namespace ranktrace::cli
