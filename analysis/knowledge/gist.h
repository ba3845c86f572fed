// A message never leaves its node through the job's store. Its gist does: those of the rules' own
// phrases that it holds, so that the rules make the same of both.
#pragma once

#include "analysis/model/record.h"

namespace ranktrace::analysis {

std::string gist_of(const Record& rank, const Error& error);

// Whether the message of `error`, or of one behind it, repeats that of `caught`.
bool quotes(const Error& error, const Error& caught);

// The same for the error that ended the rank. A summary tells this too.
bool is_quoted_at_end(const Record& rank, const Error& caught);

// Whether the error speaks of numbers that are not finite.
bool speaks_of_bad_numbers(const Error& error);

}  // namespace ranktrace::analysis
