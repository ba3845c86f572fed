#include "collectives/values/looks.h"

namespace ranktrace::collectives::values {
namespace {

[[gnu::constructor]] void choose_checks() { chosen_checks.store(common::value_checks()); }

}  // namespace

std::atomic<ValueChecks> chosen_checks = ValueChecks::off;

record::format::KeptCall keep_call(const record::format::Operation& operation) {
  record::format::KeptCall call{.number = operation.number,
                                .group = operation.group,
                                .sequence = operation.sequence,
                                .time = operation.start_time,
                                .name = operation.name,
                                .site = operation.site,
                                .part = operation.part,
                                .kind = operation.tag.kind,
                                .runtime = operation.runtime};
  add_steps(call);
  return call;
}

// A host may be some steps ahead of the GPU whose check has just ended.
void add_steps(record::format::KeptCall& call) {
  record::format::Header& header = plugin::current_session()->header();
  auto& [steps, ends] = header.interpreter.steps;
  call.training_steps = record::shared(steps).load();
  for (size_t back = 0; back < ends.size() && call.training_steps > 0 &&
                        ends[(call.training_steps - 1) % ends.size()] >= call.number;
       ++back)
    --call.training_steps;
  call.step = record::format::kNoStep;
  const uint64_t labels = record::shared(header.steps.count).load();
  for (uint64_t back = 0; back < std::min<uint64_t>(labels, header.steps.ring.size()); ++back) {
    const auto& label = header.steps.ring[(labels - 1 - back) % header.steps.ring.size()];
    if (label.position >= call.number) continue;
    call.step = label.step;
    break;
  }
}

}  // namespace ranktrace::collectives::values
