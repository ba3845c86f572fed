// Where the nodes of one job meet, if the folder for records is on a file system that they share.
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

#include <sys/types.h>

#include "common/text.h"
#include "record/format.h"

namespace ranktrace::record {

inline constexpr std::string_view kJobFolderPrefix = "job-";
inline constexpr std::string_view kMeetingFolder = ".meeting";

template <typename... Parts>
common::Path meeting_path(std::string_view job_folder, const Parts&... parts) {
  return common::Path::of(job_folder, '/', kMeetingFolder, '/', parts...);
}

// In the folder for records.
common::Path job_folder_in(std::string_view records, uint64_t token, uint64_t generation);

// The folder of the attempt that a rank belongs to, which need not exist yet. With `create`, it is
// made, and one that cannot be is passed over. Empty if there is none.
common::Path choose_job_folder(std::string_view records, const format::Identity& rank, bool create);

bool create_job_folder(const common::Path& job_folder);

// Claims the rank's place. Returns the meeting's id, which is equal on two nodes only if they
// really see the same folder; 0 on failure.
uint64_t enter_meeting(const common::Path& job_folder, const format::Identity& rank);

// A launcher names itself in this variable. Open MPI passes only variables with its prefix on to
// other hosts, and the other launchers pass all.
inline constexpr const char* kLaunchVariable = "OMPI_RANKTRACE_LAUNCH";

common::Text<96> name_of_launch(pid_t launcher);
common::Path launch_note(std::string_view records, std::string_view launch);

// Does nothing unless this is rank 0, and its launcher is on another host and has the library.
void show_folder_to_launcher(const format::Identity& rank, std::string_view job_folder);

}  // namespace ranktrace::record
