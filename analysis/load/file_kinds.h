// Tells what a file holds, whatever it is called.
#pragma once

#include <string>

namespace ranktrace::analysis {

enum class FileKind { record, pack, bundle, dump, other };

// Only a guess, which spares a look into each of a large job's files.
FileKind kind_by_name(std::string_view name);

// A bundle may lie within a log. It is found near either end, and in a named file anywhere.
FileKind kind_by_content(const std::string& path, bool is_named = false);

}  // namespace ranktrace::analysis
