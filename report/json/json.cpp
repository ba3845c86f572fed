#include "report/json/json.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "analysis/knowledge/evidence.h"
#include "common/gpu_errors.h"
#include "report/json/shared_fields.h"
#include "report/verdict/gpu_report.h"
#include "report/verdict/rank_report.h"
#include "report/words/gpus.h"
#include "report/words/words.h"

namespace ranktrace::report {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kSchema = 1;

// ASCII only, so that the output is as safe on a terminal as the text form.
std::string dump(const Json& document) {
  return document.dump(1, ' ', true, Json::error_handler_t::replace) + "\n";
}

template <typename Items, typename Convert>
Json array_of(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Json known(bool is_known, const Json& value) { return is_known ? value : Json(); }

Json step_json(std::optional<int64_t> step) { return step ? Json(*step) : Json(); }

Json frame_json(const Frame& frame) {
  constexpr std::array kOrigins{"user",        "library",   "dispatcher",
                                "interpreter", "machinery", "generated"};
  const bool is_python = frame.language == analysis::Language::python;
  Json json{{"language", is_python ? "python" : "native"},
            {"origin", kOrigins.at(static_cast<size_t>(frame.origin))},
            {"function", known(!frame.function.empty(), frame.function)},
            {"file", known(!frame.file.empty(), frame.file)},
            {"line", known(frame.line > 0, frame.line)}};
  if (frame.column >= 0)
    json.update(
        {{"column", frame.column}, {"end_line", frame.end_line}, {"end_column", frame.end_column}});
  if (!frame.context_manager.empty()) json["context_manager"] = frame.context_manager;
  if (frame.inline_depth > 0)
    json.update({{"inline_depth", frame.inline_depth - 1}, {"approximate", frame.is_approximate}});
  if (!is_python) {
    json.update({{"signature", frame.full_function},
                 {"module", frame.module},
                 {"address", frame.address},
                 {"inlined", frame.is_inlined}});
  }
  if (frame.starts_other_thread) json["starts_other_thread"] = true;
  return json;
}

Json error_json(const Explanation& error) {
  return {{"kind", name_of(error.kind)},
          {"relation", known(!error.relation.empty(), error.relation)},
          {"name", error.name},
          {"message", error.message},
          {"stack", array_of(error.trace, frame_json)}};
}

Json bystanders_json(const Bystanders& group) {
  return {{"ranks", group.ranks},
          {"operation", known(!group.operation.empty(), group.operation)},
          {"waited_for_culprit", group.waited_for_culprit},
          {"location", location_json(group.location)}};
}

Json side_json(const ShownSide& side) {
  return {{"ranks", side.ranks},
          {"text", side.text},
          {"location", location_json(side.location)},
          {"parting", location_json(side.parting)}};
}

Json launch_json(const SuspectLaunch& launch) {
  return {{"kernel", known(!launch.kernel.empty(), launch.kernel)},
          {"count", launch.count},
          {"location", location_json(launch.location)}};
}

Json halt_json(const RankReport& report) {
  const Halt& halt = *report.halt;
  return {{"host", report.rank->host},
          {"bus_id", device_of(*report.rank)->bus_id},
          {"last_completed", known(!halt.last_completed.empty(), halt.last_completed)},
          {"last_location", location_json(halt.last_location)},
          {"launches", array_of(halt.launches, launch_json)}};
}

Json cuda_json(const CudaError& error) {
  return {{"code", known(error.code != 0, error.code)},
          {"name", known(error.code != 0, error.name)},
          {"sticky", error.is_sticky},
          {"call", known(!error.call.empty(), error.call)},
          {"exact", error.is_exact},
          {"launches", array_of(error.launches, launch_json)},
          {"earlier_launches", error.has_earlier_launches}};
}

Json standstill_json(const ShownStandstill& standstill) {
  return {{"rank", standstill.rank},
          {"part", standstill.is_at_gpu ? "gpu" : "host"},
          {"text", standstill.text}};
}

Json group_id(uint64_t id) { return known(id != 0, fmt::format("{:016x}", id)); }

Json gap_json(const ShownGap& shown) {
  constexpr size_t kMaxListedRanks = 1 << 20;
  std::vector<int> ranks = shown.gap.ranks;
  ranks.resize(std::min(ranks.size(), kMaxListedRanks));
  return {{"why", name_of(shown.gap.why)},
          {"ranks", ranks},
          {"group", group_id(shown.gap.group)},
          {"text", shown.text}};
}

Json other_finding_json(const OtherFinding& other) {
  return {{"kind", name_of(other.kind)}, {"ranks", other.ranks}, {"text", other.text}};
}

Json value_json(const ShownValue& value) {
  return {{"problem", value.problem}, {"ranks", value.ranks}, {"names", value.names}};
}

Json verdict_json(const Verdict& verdict) {
  return {
      {"kind", name_of(verdict.kind)},
      {"summary", verdict.summary},
      {"certainty", name_of(verdict.certainty)},
      {"culprit_ranks", verdict.culprits},
      {"location", location_json(verdict.location)},
      {"step", step_json(verdict.step)},
      {"training_steps", verdict.training_steps ? Json(*verdict.training_steps) : Json()},
      {"module", known(!verdict.module.empty(), verdict.module)},
      {"message", verdict.message},
      {"next_step", known(!verdict.next_step.empty(), verdict.next_step)},
      {"witness_rank", verdict.report ? Json(verdict.report->rank->rank()) : Json()},
      {"errors", verdict.report ? array_of(verdict.report->errors, error_json) : Json::array()},
      {"cuda", verdict.report && verdict.report->cuda ? cuda_json(*verdict.report->cuda) : Json()},
      {"hung_gpu", verdict.report && verdict.report->halt ? halt_json(*verdict.report) : Json()},
      {"slow_part", known(!verdict.slow_part.empty(), verdict.slow_part)},
      {"value", verdict.value ? value_json(*verdict.value) : Json()},
      {"stack", verdict.report ? array_of(verdict.report->stack, frame_json) : Json::array()},
      {"worker_stack",
       verdict.report ? array_of(verdict.report->worker_stack, frame_json) : Json::array()},
      {"standstills", array_of(verdict.standstills, standstill_json)},
      {"sides", array_of(verdict.sides, side_json)},
      {"other_ranks", array_of(verdict.bystanders, bystanders_json)},
      {"notes", verdict.notes},
      {"gaps", array_of(verdict.gaps, gap_json)},
      {"other_findings", array_of(verdict.others, other_finding_json)},
      {"first_failure",
       verdict.first_failure ? other_finding_json(*verdict.first_failure) : Json()}};
}

Json buffer_json(const record::format::Buffer& buffer) {
  return {{"storage", name_of(buffer.storage)},
          {"count", known(buffer.count >= 0, buffer.count)},
          {"type", known(buffer.element_size > 0, name_element(buffer))}};
}

Json operation_json(const Record& rank, const Operation& operation,
                    analysis::Symbolizer& symbolizer) {
  const record::format::Tag& tag = operation.tag;
  const int peer = analysis::global_peer(rank, operation);
  const auto shape = tag.known_shape();
  return {
      {"number", operation.number},
      {"parent", known(operation.parent != 0, operation.parent)},
      {"runtime", name_of(operation.runtime)},
      {"name", operation.name},
      {"kind", name_of(tag.kind)},
      {"group", group_id(operation.group)},
      {"sequence", known(operation.sequence != 0, operation.sequence)},
      {"step", step_json(rank.step_of(operation.number))},
      {"state", name_of(operation.state)},
      {"part", operation.part ? Json(*operation.part) : Json()},
      {"replay", known(operation.replay != 0, operation.replay)},
      {"peer", known(peer >= 0, peer)},
      {"reduction", known(tag.reduction != record::Reduction::none, name_of(tag.reduction))},
      {"input", known(operation.input != record::Finiteness::unchecked, name_of(operation.input))},
      {"shape", std::vector(shape.begin(), shape.end())},
      {"send", buffer_json(tag.send)},
      {"receive", buffer_json(tag.receive)},
      {"location", location_json(site_of(rank, operation, symbolizer))}};
}

Json group_json(const analysis::Group& group) {
  const auto run_json = [](const record::format::RankRun& run) {
    return Json{{"first", run.first}, {"count", run.count}, {"stride", run.stride}};
  };
  return {{"id", group_id(group.id)},
          {"name", group.name},
          {"runtime", name_of(group.runtime)},
          {"size", group.size},
          {"aligned", !group.has(record::format::kUnaligned)},
          {"members", array_of(group.members.runs, run_json)},
          {"collectives", group.collectives}};
}

Json health_json(const format::DeviceHealth& health) {
  const auto reading = [](uint64_t value) {
    return known(value != format::kUnknownReading, value);
  };
  return {{"clock_mhz", reading(health.clock)},
          {"top_clock_mhz", reading(health.top_clock)},
          {"temperature_celsius", reading(health.temperature)},
          {"throttled_by", name_clock_limits(health.clock_limits)},
          {"corrected_ecc_errors", reading(health.corrected_errors)},
          {"uncorrected_ecc_errors", reading(health.uncorrected_errors)}};
}

Json device_json(const analysis::Device& device) {
  return {{"index", device.index},
          {"uuid", device.uuid},
          {"bus_id", device.bus_id},
          {"name", device.name},
          {"health", device.health.time != 0 ? health_json(device.health) : Json()}};
}

Json xid_json(const record::format::Xid& xid) {
  return {{"xid", xid.number},
          {"gpu", xid.device_index},
          {"points_to", name_of(common::meaning_of_xid(xid.number).cause)}};
}

Json failed_call_json(const Record& rank, const analysis::Error* call,
                      analysis::Symbolizer& symbolizer) {
  if (call == nullptr) return nullptr;
  return error_json(explain(rank, *call, symbolizer).front());
}

Json rank_json(const Record& rank, analysis::Symbolizer* for_operations) {
  const Operation* last = analysis::last_operation(rank);
  const record::format::Dropped& dropped = rank.dropped;
  Json json{{"rank", rank.rank()},
            {"operations", rank.operation_count},
            {"step", step_json(rank.step_of(rank.operation_count + 1))},
            {"host", known(!rank.is_imported(), rank.host)},
            {"pid", known(!rank.is_imported(), rank.identity.pid)},
            {"fate", name_of(analysis::fate_of(rank))},
            {"last_operation", last == nullptr ? Json() : Json(name_operation(rank, *last))},
            {"torch_fallback", rank.has(record::format::kTorchFallback)},
            {"gpus", array_of(rank.gpu.devices, device_json)},
            {"launches", known(!rank.is_imported(), rank.gpu.launch_count)},
            {"driver_log",
             array_of(rank.gpu.driver_log, [](const auto& message) { return message.text; })},
            {"xids", array_of(rank.gpu.xids, xid_json)},
            {"dropped",
             {{"entries", dropped.entries},
              {"groups", dropped.groups},
              {"throws", dropped.throws},
              {"errors", dropped.errors}}}};
  if (for_operations != nullptr) {
    json["first_failed_call"] =
        failed_call_json(rank, rank.gpu.first_failure.get(), *for_operations);
    json["groups"] = array_of(rank.groups, group_json);
    json["recent_operations"] = array_of(rank.operations, [&](const Operation& operation) {
      return operation_json(rank, operation, *for_operations);
    });
  }
  return json;
}

Json unreadable_json(const analysis::Job& job) {
  return array_of(job.unreadable, [](const auto& file) {
    return Json{{"path", file.path}, {"reason", file.reason}};
  });
}

Json site_json(const SwallowedThrows& site) {
  const Frame* frame = analysis::innermost_user_frame(site.trace);
  const auto count_json = [](const auto& entry) {
    return Json{{"rank", entry.first}, {"count", entry.second}};
  };
  return {{"type", site.type},
          {"count", site.count},
          {"reached_python", site.reached_python},
          {"ranks", array_of(site.count_by_rank, count_json)},
          {"location", location_json(frame == nullptr ? std::nullopt : std::optional(*frame))},
          {"stack", array_of(site.trace, frame_json)}};
}

}  // namespace

std::string report_json(const analysis::Job& job, const Verdict& verdict,
                        analysis::Symbolizer* for_operations) {
  constexpr size_t kMaxListedMissing = 1 << 20;
  std::vector<int> missing = job.missing_ranks();
  missing.resize(std::min(missing.size(), kMaxListedMissing));
  const Json pace = slowdown_fields(verdict.slowdown);
  return dump(
      {{"schema", kSchema},
       {"source", job.is_imported() ? "flight_recorder" : "records"},
       {"verdict", verdict_json(verdict)},
       {"slowdown", pace["slowdown"]},
       {"losses", pace["losses"]},
       {"world_size", job.world_size},
       {"ranks",
        array_of(job.ranks, [&](const Record& rank) { return rank_json(rank, for_operations); })},
       {"missing_ranks", missing},
       {"missing_count", job.world_size - std::ssize(job.ranks)},
       {"silent_hosts", array_of(job.silent_hosts,
                                 [](const analysis::SilentHost& host) {
                                   return Json{{"host", host.host}, {"ranks", host.ranks}};
                                 })},
       {"unreadable", unreadable_json(job)},
       {"folder", job.folder},
       {"earlier_jobs", job.earlier_jobs}});
}

std::string throws_json(const analysis::Job& job, std::span<const SwallowedThrows> sites) {
  return dump({{"schema", kSchema},
               {"throws", array_of(sites, site_json)},
               {"without_site", count_throws_without_site(job)},
               {"unreadable", unreadable_json(job)}});
}

std::string torchrun_error_json(const std::string& summary, const std::string& report,
                                int64_t wall_seconds) {
  const Json details{{"py_callstack", report}, {"timestamp", std::to_string(wall_seconds)}};
  return dump({{"message", {{"message", summary}, {"extraInfo", details}}}});
}

}  // namespace ranktrace::report
