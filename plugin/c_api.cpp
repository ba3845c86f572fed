// The library's side of ranktrace.h.
#include <sys/mman.h>

#include "api/ranktrace.h"
#include "common/output.h"
#include "plugin/failures/failure.h"
#include "plugin/failures/question.h"

namespace ranktrace::plugin {
namespace {

int is_recording() { return current_session() != nullptr ? 1 : 0; }

void step(int64_t number) {
  if (Session* session = current_session()) session->writer.label_step(number);
}

int print_exception() {
  const common::KeepErrno keep;
  const auto thrown = current_exception();
  Session* session = thrown ? session_for_question() : nullptr;
  if (session == nullptr) return 0;
  const common::File answer = ask_about(*session, cpp_exception_entry(*session, *thrown));
  const off_t size = answer ? lseek(answer.descriptor(), 0, SEEK_END) : 0;
  if (size <= 0) return 0;
  void* text = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, answer.descriptor(), 0);
  if (text == MAP_FAILED) return 0;
  common::write_on_new_line(STDERR_FILENO, {static_cast<char*>(text), static_cast<size_t>(size)});
  munmap(text, size);
  return 1;
}

}  // namespace

extern "C" __attribute__((visibility("default")))
const ranktrace_api ranktrace_api_1{is_recording, step, print_exception};

}  // namespace ranktrace::plugin
