// A verdict as OpenTelemetry's file exporter would write it.
#pragma once

#include "report/verdict/verdict.h"

namespace ranktrace::watcher {

// One line: a LogsData message of one record, in OTLP's JSON. `body` is the verdict's text.
std::string render_otlp_line(const analysis::Job& job, const report::Verdict& verdict,
                             const std::string& body);

}  // namespace ranktrace::watcher
