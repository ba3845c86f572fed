#include "plugin/failures/raw_report.h"

#include <unistd.h>

#include <cerrno>

#include "common/output.h"
#include "common/signal_names.h"
#include "plugin/stacks/loaded_modules.h"
#include "plugin/stacks/unwind.h"

namespace ranktrace::plugin {
namespace {

using common::Hex;
using record::ErrorKind;
namespace format = record::format;

constexpr size_t kMaxFrames = 40;
constexpr size_t kMaxTextBytes = 400;

class RawReport {
 public:
  explicit RawReport(const Session& session) : session_(session) {}

  void print_headline(const format::Error& error) {
    start_line() << "ranktrace: ";
    switch (error.kind) {
      case ErrorKind::python_exception: add_text("uncaught ", error.type); break;
      case ErrorKind::cpp_exception: add_text("uncaught C++ exception ", error.thrown_type); break;
      case ErrorKind::signal: line_ << "fatal signal " << common::signal_name(error.code); break;
      case ErrorKind::mpi_error: line_ << "fatal MPI error"; break;
      case ErrorKind::mpi_abort: line_ << "MPI_Abort with code " << error.code; break;
      case ErrorKind::exit: line_ << "exited with status " << error.code; break;
      case ErrorKind::sanitizer: line_ << "ended by a sanitizer"; break;
      case ErrorKind::cuda_error:
      case ErrorKind::nccl_error: add_text("error in ", error.type); break;
    }
    if (error.message != 0) add_text(": ", error.message);
    common::write_on_new_line(STDERR_FILENO, line_ << '\n');
  }

  void print_python_frames(Ref stack) {
    if (stack == 0) return;
    const auto& head = entry<format::Stack>(stack);
    const auto* native = reinterpret_cast<const format::NativeFrame*>(&head + 1);
    const auto* frames = reinterpret_cast<const format::PythonFrame*>(native + head.native_count);
    for (size_t index = std::min<size_t>(head.python_count, kMaxFrames); index-- > 0;) {
      start_line();
      if (frames[index].source != 0)
        add_text("  ", entry<format::Source>(frames[index].source).path);
      line_ << ':' << frames[index].line;
      add_text(" in ", frames[index].function);
      end_line();
    }
  }

  void print_native_frames(Ref stack) {
    if (stack == 0) return;
    const auto& head = entry<format::Stack>(stack);
    const auto* frames = reinterpret_cast<const format::NativeFrame*>(&head + 1);
    for (size_t index = std::min<size_t>(head.native_count, kMaxFrames); index-- > 0;) {
      const Ref module = frames[index].module;
      print_native(module == 0 ? "?" : text(entry<format::Module>(module).path),
                   frames[index].address);
    }
  }

  void print_native_frames(const NativeFrames& frames) {
    for (size_t index = std::min(frames.count, kMaxFrames); index-- > 0;) {
      const void* address = frames.addresses[index];
      if (own_code().contains(address)) continue;
      const auto module = UnlockedModuleList().find(address);
      const std::string_view name = module ? module->name : "?";
      print_native(name.empty() ? program_invocation_short_name : name,
                   reinterpret_cast<uintptr_t>(address) - (module ? module->bias : 0));
    }
  }

  void print_failed_call(const format::Error& call) {
    if ((call.call_flags & format::kSurvived) != 0) return;
    start_line();
    add_text("  before that, ", call.type);
    line_ << " had returned error " << call.code;
    end_line();
  }

  void print_advice(std::string_view why, std::string_view records) {
    start_line() << "  raw frames, because " << why << "; for names run: ranktrace report '";
    common::append_escaped(line_, common::slice(records, 0, kMaxTextBytes));
    line_ << '\'';
    end_line();
  }

 private:
  template <typename Payload>
  [[nodiscard]] const Payload& entry(Ref ref) const {
    return *reinterpret_cast<const Payload*>(session_.writer.entry(ref).data());
  }

  [[nodiscard]] std::string_view text(Ref ref) const {
    const auto bytes = session_.writer.entry(ref);
    return {bytes.data(), bytes.size()};
  }

  void print_native(std::string_view module, uint64_t address) {
    start_line() << "  ";
    common::append_escaped(line_, common::base_name(module));
    line_ << "+0x" << Hex{address};
    end_line();
  }

  void add_text(std::string_view lead, Ref ref) {
    std::string_view rest = common::slice(text(ref), 0, kMaxTextBytes);
    common::append_escaped(line_ << lead, common::take_field(rest, '\n'));
  }

  common::Text<PIPE_BUF>& start_line() {
    return line_ = common::Text<PIPE_BUF>::of("[rank", session_.identity().rank, "]: ");
  }

  void end_line() { common::write_lines(STDERR_FILENO, line_ << '\n'); }

  const Session& session_;
  common::Text<PIPE_BUF> line_;
};

}  // namespace

void print_raw_report(const Session& session, const format::Error& error,
                      const NativeFrames& at_signal, std::string_view why,
                      std::string_view records) {
  RawReport report(session);
  report.print_headline(error);
  report.print_python_frames(error.stack);
  if (error.thrown_at != 0) {
    report.print_native_frames(error.thrown_at);
  } else if (at_signal.count != 0) {
    report.print_native_frames(at_signal);
  } else {
    report.print_native_frames(error.stack);
  }
  const format::Gpu& gpu = session.header().gpu;
  if (const auto* call =
          session.writer.edit<format::Error>(gpu.fault != 0 ? gpu.fault : gpu.last_failure)) {
    report.print_failed_call(*call);
  }
  report.print_advice(why, records);
}

}  // namespace ranktrace::plugin
