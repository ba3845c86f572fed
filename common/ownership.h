// Who else could have written a file or folder. A signal handler may call everything here.
#pragma once

#include <string_view>

#include "common/files.h"
#include "common/text.h"

namespace ranktrace::common {

// Closed unless the file is this user's, and no link. The check is on what was opened, so it holds
// in a folder that others can change.
File open_own(const char* path, int flags);

// Creates a private folder. False, with errno set, if a link or another user's folder is there.
bool make_own_folder(std::string_view path);

// The first folder or link on the way to `path` that belongs to a user other than this one or root,
// who could then put something else there. Empty if there is none.
Path foreign_part_of(std::string_view path);

// The same, or else the first folder whose mode lets other users replace what it holds.
Path exposed_part_of(std::string_view path);

}  // namespace ranktrace::common
