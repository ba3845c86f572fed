// A bundle is packs as lines of text, so that it can pass through a launcher's output. The lines of
// many nodes may come in any order, with prefixes, and between other lines.
#pragma once

#include <string>
#include <vector>

namespace ranktrace::record {

inline constexpr std::string_view kBundleMark = "@ranktrace1:";

inline constexpr size_t kMaxBundleBytes = size_t{2} << 30;

// With its newline. It divides a pipe's buffer, and srun forwards such lines whole.
inline constexpr size_t kBundleLineSize = 512;

std::string as_bundle_lines(std::string_view pack);

struct Bundle {
  std::vector<std::string> packs;
  size_t incomplete_packs = 0;
};

Bundle read_bundle(std::string text);

}  // namespace ranktrace::record
