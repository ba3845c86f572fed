#include "watcher/fleet/otlp.h"

#include <nlohmann/json.hpp>

#include "common/clock.h"
#include "report/text/report_text.h"
#include "watcher/fleet/labels.h"

namespace ranktrace::watcher {
namespace {

using analysis::Kind;
using report::Verdict;
using Json = nlohmann::ordered_json;

constexpr size_t kMaxTextBytes = size_t{32} << 10;
constexpr size_t kMaxEventCulprits = 256;

Json value_of(std::string_view text) {
  return {{"stringValue", common::slice(text, 0, kMaxTextBytes)}};
}

// OTLP writes a 64-bit integer as a string.
Json value_of(int64_t number) { return {{"intValue", fmt::to_string(number)}}; }

Json value_of(std::span<const int> numbers) {
  Json values = Json::array();
  for (const int number : numbers) values.push_back(value_of(number));
  return {{"arrayValue", {{"values", values}}}};
}

struct Attributes {
  template <typename Value>
  void add(std::string_view key, const Value& value) {
    list.push_back({{"key", key}, {"value", value_of(value)}});
  }

  Json list = Json::array();
};

struct Severity {
  int number;
  std::string_view text;
};

Severity severity_of(Kind kind) {
  if (kind == Kind::healthy) return {9, "INFO"};
  if (kind == Kind::straggler || kind == Kind::interrupted) return {13, "WARN"};
  return {17, "ERROR"};
}

Json resource_of(const analysis::Job& job, const Verdict& verdict) {
  Attributes attributes;
  const std::string_view service = common::environment("OTEL_SERVICE_NAME");
  attributes.add("service.name", service.empty() ? "ranktrace" : service);
  for (const auto& [name, value] : labels_of_job(job.ranks.front()))
    attributes.add(fmt::format("ranktrace.{}", name), value);
  attributes.add("ranktrace.world_size", job.world_size);
  if (verdict.report && !verdict.culprits.empty()) {
    attributes.add("host.name", verdict.report->rank->host);
    attributes.add("process.pid", verdict.report->rank->identity.pid);
  }
  return {{"attributes", attributes.list}};
}

// A hang or a kill has no error of its own, so the verdict stands in.
void add_exception(Attributes& attributes, const Verdict& verdict) {
  const report::Explanation* error = nullptr;
  if (verdict.report && !verdict.report->errors.empty() &&
      verdict.report->errors.front().relation.empty())
    error = &verdict.report->errors.front();
  attributes.add("exception.type", error != nullptr
                                       ? error->name
                                       : fmt::format("ranktrace.{}", name_of(verdict.kind)));
  attributes.add("exception.message",
                 error != nullptr && !error->message.empty() ? error->message : verdict.summary);
  if (verdict.report)
    attributes.add("exception.stacktrace",
                   report::render_rank_report(*verdict.report, false, "").plain());
}

Json attributes_of(const Verdict& verdict) {
  Attributes attributes;
  attributes.add("ranktrace.kind", name_of(verdict.kind));
  attributes.add("ranktrace.summary", verdict.summary);
  attributes.add("ranktrace.culprit_count", std::ssize(verdict.culprits));
  attributes.add(
      "ranktrace.culprit_ranks",
      std::span(verdict.culprits).first(std::min(verdict.culprits.size(), kMaxEventCulprits)));
  if (verdict.step) attributes.add("ranktrace.step", *verdict.step);
  if (verdict.location) {
    attributes.add("code.file.path", verdict.location->file);
    attributes.add("code.line.number", verdict.location->line);
    attributes.add("code.function.name", verdict.location->function);
  }
  if (verdict.kind != Kind::healthy) add_exception(attributes, verdict);
  return attributes.list;
}

}  // namespace

std::string render_otlp_line(const analysis::Job& job, const Verdict& verdict,
                             const std::string& body) {
  const std::string time = fmt::to_string(common::wall_time());
  const Severity severity = severity_of(verdict.kind);
  const Json record{{"timeUnixNano", time},
                    {"observedTimeUnixNano", time},
                    {"severityNumber", severity.number},
                    {"severityText", severity.text},
                    {"eventName", "ranktrace.verdict"},
                    {"body", value_of(body)},
                    {"attributes", attributes_of(verdict)}};
  const Json scope{{"scope", {{"name", "ranktrace"}}}, {"logRecords", Json::array({record})}};
  const Json logs{{"resource", resource_of(job, verdict)}, {"scopeLogs", Json::array({scope})}};
  return Json{{"resourceLogs", Json::array({logs})}}.dump(-1, ' ', true,
                                                          Json::error_handler_t::replace) +
         "\n";
}

}  // namespace ranktrace::watcher
