#include "report/words/advice.h"

#include <fmt/format.h>

#include "analysis/knowledge/errands.h"
#include "analysis/knowledge/errors.h"
#include "analysis/knowledge/habits.h"
#include "analysis/model/operations.h"
#include "common/text.h"
#include "report/words/slowness.h"
#include "report/words/values.h"

namespace ranktrace::report {
namespace {

using analysis::Attribute;
using analysis::Errand;
using Effect = analysis::Swallowed::Effect;

struct ErrandWords {
  std::string_view name;
  std::string_view advice;  // For a rank that runs it alone.
};

ErrandWords words_for(Errand errand) {
  switch (errand) {
    case Errand::unknown: break;
    case Errand::gradients: return {"gradient reduction", ""};
    case Errand::metric:
      return {"a logged metric",
              "log a synchronized metric on every rank, or pass rank_zero_only=True to self.log "
              "in place of sync_dist=True"};
    case Errand::checkpoint:
      return {"a checkpoint",
              "save and load on every rank; the framework picks the rank that writes the file"};
    case Errand::evaluation:
      return {"an evaluation", "evaluate on every rank, and print the result on one"};
    case Errand::full_tensor:
      return {"a DTensor's full value",
              "call full_tensor on every rank, and use the result on one"};
    case Errand::gathering:
      return {"gathering results", "gather on every rank, and use the result on one"};
    case Errand::buffers:
      return {"the model's buffers",
              "to run the model on one rank alone, call model.module and not the DDP wrapper"};
    case Errand::batch_norm:
      return {"SyncBatchNorm", "call model.eval() before one rank alone runs the model"};
  }
  return {};
}

constexpr std::string_view kEvenBatches =
    "give every rank the same number of batches, or let DDP even them out with model.join()";

std::string_view advice_on_swallowed(Effect effect) {
  switch (effect) {
    case Effect::starved:
      return "pass that exception on to the waiting thread, so that it ends the rank";
    case Effect::retried: return "limit the retries, and then let the exception end the rank";
    case Effect::skipped:
    case Effect::unknown: break;
  }
  return "let the exception end the rank, or have all ranks agree on skipping, with an all_reduce "
         "of a flag";
}

bool is_in_module(const Operation& operation) {
  return operation.part && common::contains(*operation.part, "module");
}

std::string_view advice_on_other_call(const Record& rank, const Operation& own,
                                      const Operation* usual) {
  if (const std::string_view advice = words_for(errand_of(own)).advice;
      !advice.empty() && habit_of(rank, own) >= analysis::Habit::out_of_turn &&
      (usual == nullptr || errand_of(*usual) != Errand::gradients ||
       habit_of(rank, own) == analysis::Habit::new_site))
    return advice;
  if (usual != nullptr && is_in_module(own) && is_in_module(*usual))
    return "run the same modules in the same order on every rank; give an unused one an empty or "
           "dummy input";
  if (errand_of(own) == Errand::gradients ||
      (usual != nullptr && errand_of(*usual) == Errand::gradients &&
       habit_of(rank, own) != analysis::Habit::new_site))
    return kEvenBatches;
  return "every rank of the group must make the same collectives in the same order; check each "
         "condition and loop around this line";
}

std::string_view advice_on_mismatch(const Finding& finding, const analysis::found::Mismatch& what) {
  const Operation* own = what.has_parted_earlier ? finding.operation : what.own.operation;
  const Operation* usual = what.usual.operation;
  if (own == nullptr || own->runtime != record::Runtime::torch || finding.witness->is_imported())
    return {};
  if (usual != nullptr && is_from_python_thread(*own) != is_from_python_thread(*usual))
    return "two threads use this group, in an order that differs between the ranks; give the "
           "background thread its own group from new_group";
  const bool is_same_call = usual != nullptr &&
                            key_of(own->site.get()) == key_of(usual->site.get()) &&
                            !is_in_module(*own);
  if (!is_same_call) return advice_on_other_call(*finding.witness, *own, usual);
  if (what.attribute == Attribute::size || what.attribute == Attribute::shape)
    return "pad the tensors to one shape on all ranks, or exchange their sizes first";
  return {};
}

std::string_view advice_on_stuck(const Finding& finding) {
  if (finding.snapshot == nullptr || !finding.snapshot->stack) return {};
  for (const analysis::PythonFrame& frame : finding.snapshot->stack->python) {
    if (frame.source.path.ends_with("/torch/utils/data/dataloader.py"))
      return "look at the data that it loads; with timeout= a DataLoader raises in place of "
             "waiting";
    if (frame.source.path.ends_with("/torch/serialization.py"))
      return "if saving or loading just takes this long, raise the timeout of init_process_group";
  }
  return {};
}

std::string_view advice_on_cycle(const Finding& finding) {
  const bool are_all_sends = std::ranges::all_of(finding.waits, [](const analysis::Wait& wait) {
    return wait.operation->channel() == record::Channel::send;
  });
  if (!are_all_sends || finding.waits.empty()) return {};
  return finding.waits.front().operation->runtime == record::Runtime::mpi
             ? "post the receive first with MPI_Irecv, or use MPI_Sendrecv"
             : "post the receive first with irecv, or put both in one batch_isend_irecv";
}

std::string_view advice_on(const Finding& finding) {
  namespace found = analysis::found;
  if (finding.swallowed.is_cause()) return advice_on_swallowed(finding.swallowed.effect);
  if (const auto* mismatch = finding.as<found::Mismatch>())
    return advice_on_mismatch(finding, *mismatch);
  if (const auto* slow = finding.as<found::Straggler>()) return advice_on_cause(slow->cause);
  if (finding.kind == Kind::bad_value) return advice_on_values(finding);
  if (finding.kind == Kind::stuck) return advice_on_stuck(finding);
  if (finding.kind == Kind::deadlock) return advice_on_cycle(finding);
  if (finding.error != nullptr && means(*finding.error, analysis::Meaning::out_of_memory))
    return "lower the batch size or the sequence length, or turn on activation checkpointing";
  const Operation* last = finding.as<found::LeftEarly>() == nullptr || finding.error != nullptr
                              ? nullptr
                              : last_communication(*finding.witness);
  return last != nullptr && errand_of(*last) == Errand::gradients ? kEvenBatches : "";
}

}  // namespace

std::string name_errand(const Operation& operation, std::string_view before) {
  const std::string_view name = words_for(errand_of(operation)).name;
  const bool is_said = operation.part && operation.part->starts_with("gradient");
  return name.empty() || is_said ? "" : fmt::format("{}{}", before, name);
}

std::string advise(const Finding& finding) { return std::string(advice_on(finding)); }

}  // namespace ranktrace::report
