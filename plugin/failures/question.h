// The job asks for the report on an exception that it has caught.
#pragma once

#include "common/files.h"
#include "plugin/session.h"

namespace ranktrace::plugin {

// The open record, if it can spare room for one more such exception and a watcher is there.
Session* session_for_question();

// Waits a bounded time for the watcher's text on an Error entry. Closed if none came.
common::File ask_about(Session& session, Ref error);

}  // namespace ranktrace::plugin
