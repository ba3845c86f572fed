#include "plugin/failures/question.h"

#include "common/ownership.h"
#include "common/settings.h"
#include "record/live/live_folder.h"

namespace ranktrace::plugin {
namespace {

using record::shared;

// Entries are never freed, and the call sites of operations matter more.
constexpr uint32_t kMaxQuestions = 256;

std::atomic<uint32_t> questions = 0;

}  // namespace

Session* session_for_question() {
  Session* session = current_session();
  if (session == nullptr || session->identity().role != record::Role::rank ||
      questions.load() >= kMaxQuestions ||
      session->writer.arena_used() > session->writer.arena_size() / 2 ||
      !record::has_watcher(session->folder)) {
    return nullptr;
  }
  ++questions;
  return session;
}

common::File ask_about(Session& session, Ref error) {
  const auto slot = shared(session.control().asked_about);
  const common::Path path = record::answer_path(session.folder, session.identity().rank, error);
  common::File answer;
  bool has_asked = false;
  common::wait_until(common::duration_of(common::setting::kReportSeconds), [&] {
    // Threads take turns.
    if (Ref none = 0; !has_asked && slot.compare_exchange_strong(none, error)) {
      has_asked = true;
      record::ring_bell(session.folder);
    }
    answer = common::open_own(path.c_str(), O_RDONLY);
    return answer || error == 0 || !record::has_watcher(session.folder);
  });
  if (has_asked) slot.store(0);
  unlink(path.c_str());
  // A frozen watcher costs the job one wait, and not one for each exception.
  if (!answer) questions.store(kMaxQuestions);
  return answer;
}

}  // namespace ranktrace::plugin
