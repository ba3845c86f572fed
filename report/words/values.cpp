#include "report/words/values.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/knowledge/evidence.h"
#include "report/words/words.h"

namespace ranktrace::report {
namespace {

namespace found = analysis::found;
using Doubt = found::BadInput::Doubt;

std::string name_training_step(uint64_t number) {
  return "training " + name_step(static_cast<int64_t>(number));
}

std::string text_of(const Job& job, const Finding& finding, const found::BadInput& what) {
  const char* number = what.spell->found == record::Finiteness::nan ? "a NaN" : "an infinity";
  const std::string call = name_operation(*finding.witness, *finding.operation);
  const std::string who =
      std::ssize(what.bad) == job.world_size ? "all ranks" : name_ranks(what.bad);
  switch (what.doubt) {
    case Doubt::none: break;
    case Doubt::all_at_once:
      return fmt::format("{} gave {} to {} at once, so no single rank is to blame", who, number,
                         call);
    case Doubt::several_collectives:
      return fmt::format("{} gave {} to different collectives in one step, such as {}", who, number,
                         call);
    case Doubt::peers_unchecked:
    case Doubt::sender_unchecked:
      return fmt::format("the first input that is known not to be finite is {} that {} gave to {}",
                         number, who, call);
  }
  return fmt::format("gave {} to {}, while the other ranks' inputs were finite", number, call);
}

std::string describe_end(const found::BadInput& what) {
  if (what.failed_rank == nullptr) {
    return what.spell->count == 1 || what.spell->has_ended()
               ? "the job did not get back to finite values after that"
               : fmt::format("its input there stayed NaN or infinite in all {} calls from then on",
                             what.spell->count);
  }
  const analysis::Error* error = fatal_error(*what.failed_rank);
  if (error == nullptr || error->type.empty() || error->kind > record::ErrorKind::cpp_exception)
    return fmt::format("then {} ended the job", name_ranks(what.failed));
  return fmt::format("then {} raised {}{}{}", name_ranks(what.failed), error->type,
                     error->message.empty() ? "" : ": ",
                     error->message.substr(0, error->message.find('\n')));
}

std::string name_parting_time(const found::Drift& what) {
  const uint64_t steps = what.first->last_training_steps;
  if (steps == 0) return "before the first training step";
  if (!what.equal_until) return "by " + name_training_step(steps);
  if (*what.equal_until + 1 >= steps) return "in " + name_training_step(steps);
  return fmt::format("between {} and {}", name_training_step(*what.equal_until + 1),
                     name_step(static_cast<int64_t>(steps)));
}

std::string name_parameters(const found::Drift& what) {
  constexpr size_t kMostNamed = 3;
  const auto& names = what.parameters;
  if (names.empty()) return "";
  const auto shown = std::span(names).first(std::min(names.size(), kMostNamed));
  return fmt::format("{} of {} parameters differ{}: {}{}", names.size(), what.parameter_count,
                     names.size() == 1 ? "s" : "", fmt::join(shown, ", "),
                     names.size() > shown.size() ? ", ..." : "");
}

Claim about_replicas(const Finding& finding, const found::Drift& what) {
  Claim claim{.text = finding.culprits.empty()
                          ? fmt::format("the model's replicas on {} parted {}, with no majority",
                                        name_ranks(what.compared), name_parting_time(what))
                          : fmt::format("began to differ from the other replicas of the model {}",
                                        name_parting_time(what)),
              .ends_in_aside = true};
  if (!what.parameters.empty()) claim.notes.push_back(name_parameters(what));
  return claim;
}

Claim about_results(const Finding& finding, const found::Drift& what) {
  const Operation& call = *finding.operation;
  const bool is_exact = what.first->last_sequence == call.sequence;
  const std::string calls =
      is_exact ? name_operation(*finding.witness, call)
               : fmt::format("one of the collectives #{} to #{} on group {}", call.sequence,
                             what.first->last_sequence, name_group(*finding.witness, call.group));
  Claim claim{.text = finding.culprits.empty()
                          ? fmt::format("{} gave {} different results, with no majority", calls,
                                        name_ranks(what.compared))
                          : fmt::format("got another result than the other ranks from {}", calls),
              .ends_in_aside = finding.culprits.empty()};
  if (!finding.culprits.empty())
    claim.notes.push_back(fmt::format("{} runs on host {}", name_rank(finding.witness->rank()),
                                      finding.witness->host));
  if (!is_exact)
    claim.notes.emplace_back(
        "the records keep no more detail of calls so old, and the line is that of the first");
  return claim;
}

}  // namespace

Claim claim_of(const Job& job, const Finding& finding, const found::BadInput& what) {
  Claim claim{.text = text_of(job, finding, what), .ends_in_aside = true};
  if (!what.spell->parameters.empty())
    claim.notes.push_back(
        fmt::format("it is in the gradient of {}", fmt::join(what.spell->parameters, " or ")));
  claim.notes.push_back(describe_end(what));
  if (what.doubt == Doubt::sender_unchecked)
    claim.notes.emplace_back("it may have come from a rank without a record, in another group");
  if (what.spell->has(format::kAfterInflow) && what.doubt != Doubt::all_at_once)
    claim.notes.emplace_back(
        "it may have come in with a message or an all-to-all shortly before, since those are not "
        "checked");
  if (!what.unchecked.empty() && what.doubt != Doubt::several_collectives)
    claim.notes.push_back(fmt::format("the input of {} is not known", name_ranks(what.unchecked)));
  return claim;
}

Claim claim_of(const Job& /*job*/, const Finding& finding, const found::Drift& what) {
  return what.is_of_replicas() ? about_replicas(finding, what) : about_results(finding, what);
}

Claim claim_of(const Job& /*job*/, const Finding& finding, const found::SwappedKeys& what) {
  const std::string keys = fmt::format("went through the same values of `{}`", what.keys->variable);
  return {.text = finding.culprits.empty()
                      ? fmt::format("{} {} in different orders, so {} mixed unlike values",
                                    name_ranks(what.compared), keys, finding.operation->name)
                      : fmt::format("{} as the others in another order, so {} mixed unlike values",
                                    keys, finding.operation->name),
          .ends_in_aside = true};
}

std::string_view advice_on_values(const Finding& finding) {
  if (const auto* input = finding.as<found::BadInput>()) {
    if (input->doubt == Doubt::none)
      return "look at that rank's data in that step; an empty or fully masked batch gives 0/0";
    return input->spell->has(format::kInWholeBuffer)
               ? "look at what all ranks share: the learning rate, the weights and the last update"
               : "rerun with RANKTRACE_VALUES=all, since the samples may have missed an earlier "
                 "NaN on one rank";
  }
  if (finding.as<found::SwappedKeys>() != nullptr)
    return "loop over sorted(keys); the order of a set differs from process to process";
  const auto* drift = finding.as<found::Drift>();
  if (drift == nullptr) return {};
  if (!drift->is_of_replicas())
    return "check that no other thread or stream writes the buffer meanwhile; else suspect the "
           "GPU, the memory or a link";
  if (drift->first->last_training_steps == 0)
    return "initialize or load the weights before DDP wraps the model, or with one seed on all "
           "ranks";
  return finding.culprits.empty()
             ? "run the forward pass through the DDP wrapper, and not through model.module"
             : "look for an update that only this rank makes or skips; else suspect its GPU";
}

}  // namespace ranktrace::report
