// Where the nodes of one job meet, if RANKTRACE_DIR is on a file system that they share.
// A signal handler may call everything here.
//
//   .launch-NAME             the path of a job's folder, for its launcher on another host
//   job-TOKEN.GENERATION/    one attempt of the job
//     node-N.pack            a node's recent operations, while it runs
//     rank-N.rec             whole records, after trouble and at the end
//     .meeting/
//       id                   made up by the first to come
//       ranks/N              a second process with this rank belongs to the next generation
//       closed               so does any node that comes after another has ended
//       nodes/...            one name for each node, with the last round that it has answered
//       round                the leader's latest word, in JSON
//       alarm-..., term-N    a request for a round; the claim of a leader
#pragma once

#include "common/text.h"

namespace ranktrace::record {

inline constexpr std::string_view kJobFolderPrefix = "job-";
inline constexpr std::string_view kMeetingFolder = ".meeting";

template <typename... Parts>
common::Path meeting_path(std::string_view job_folder, const Parts&... parts) {
  return common::Path::of(job_folder, '/', kMeetingFolder, '/', parts...);
}

}  // namespace ranktrace::record
