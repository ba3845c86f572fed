// The torch adapter: a library of its own, compiled for the user's torch by `ranktrace path`.
// It is one translation unit, because torch's headers take most of the compile time.
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include "collectives/torch/adapter/arguments.h"
#include "collectives/torch/adapter/completion.h"
#include "collectives/torch/adapter/lazy_backtrace.h"
#include "collectives/torch/adapter/parts.h"
#include "collectives/torch/adapter/storage_guard.h"
#include "collectives/torch/host.h"
#include "collectives/torch/schemas.h"

namespace ranktrace::collectives::torch::adapter {
namespace {

using record::State;

// Every operator passes the BackendSelect key once, after tensor subclasses and modes have run.
class TracingKernel : public c10::OperatorKernel {
 public:
  TracingKernel(const Schema& schema, const c10::FunctionSchema& signature)
      : schema_(schema),
        arguments_(schema, signature),
        returns_work_(!signature.returns().empty()),
        is_message_(schema.kind == record::OperationKind::send ||
                    schema.kind == record::OperationKind::receive) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
    keys = keys_after_ours(keys);
    // Tracing with fake tensors communicates nothing.
    if (keys.has_backend(c10::BackendComponent::MetaBit)) return op.redispatchBoxed(keys, stack);
    const c10::IValue* values = &(*stack)[stack->size() - arguments_.count()];
    const bool is_synchronous = arguments_.is_synchronous(values);
    const bool is_on_cpu = keys.highestBackendKey() == c10::BackendComponent::CPUBit;
    // Gloo's messages only get under way in `wait`, and DDP waits for its buckets unseen.
    const bool is_in_background =
        is_message_ || (arguments_.is_asynchronous(values) && bucket_of_thread == 0);
    const uint64_t operation = host->begin({schema_.name, arguments_.process_group(values),
                                            is_on_cpu, current_part(), is_in_background},
                                           arguments_.tag(values));
    if (operation == 0) return op.redispatchBoxed(keys, stack);

    const WantedChecks wanted = host->begin_checks(operation, is_on_cpu);
    if (const c10::IValue* input = arguments_.input(values); wanted.of_input && input != nullptr)
      check_inputs(operation, *input);
    std::vector<at::Tensor> results;
    if (const c10::IValue* result = arguments_.result(values);
        wanted.of_result && result != nullptr)
      for_each_tensor(*result, [&](const at::Tensor& tensor) { results.push_back(tensor); });

    Enclosing enclosing{operation, host->enclose_in(operation)};
    op.redispatchBoxed(keys, stack);
    enclosing.returned = true;
    if (returns_work_) {
      follow_work(operation, stack->back(), is_synchronous);
      if (!results.empty()) check_results_of(stack->back(), operation, std::move(results));
    } else {
      host->advance(operation, State::completed);
    }
  }

 private:
  struct Enclosing {
    uint64_t operation;
    uint64_t outer;
    bool returned = false;

    ~Enclosing() {
      host->enclose_in(outer);
      if (!returned) host->abandon(operation);
    }
  };

  Schema schema_;
  Arguments arguments_;
  bool returns_work_;
  bool is_message_;
};

// Never destroyed: operators may run until the process ends.
::torch::Library* open_library(const char* name) {
  return new ::torch::Library(::torch::Library::IMPL, name, c10::DispatchKey::BackendSelect,
                              __FILE__, __LINE__);
}

// Nothing if this torch lacks the operator, or our place in it is taken.
std::optional<c10::OperatorHandle> find_free_operator(const std::string& name,
                                                      const char* overload = "") {
  const auto op = c10::Dispatcher::singleton().findSchema({name, overload});
  if (!op || op->hasKernelForDispatchKey(c10::DispatchKey::BackendSelect)) return std::nullopt;
  return *op;
}

// Under a loss scaler, gradients overflow by design.
void note_scaler_update(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                        c10::Stack* stack) {
  host->note_scaler_update();
  op.redispatchBoxed(keys_after_ours(keys), stack);
}

void register_kernels() {
  static auto* profiler = open_library("profiler");
  if (find_free_operator("profiler::_record_function_enter_new")) {
    profiler->impl("_record_function_enter_new",
                   ::torch::CppFunction::makeFromBoxedFunction<note_label>());
  }
  if (find_free_operator("profiler::_record_function_exit", "_RecordFunction")) {
    profiler->impl("_record_function_exit._RecordFunction",
                   ::torch::CppFunction::makeFromBoxedFunction<note_end_of_label>());
  }
  static auto* aten = open_library("aten");
  if (find_free_operator("aten::_amp_update_scale_"))
    aten->impl("_amp_update_scale_",
               ::torch::CppFunction::makeFromBoxedFunction<note_scaler_update>());
  static auto* library = open_library("c10d");
  for (const Schema& schema : kSchemas) {
    const auto op = find_free_operator(std::string("c10d::") + schema.operator_name);
    if (!op) continue;
    library->impl(schema.operator_name, ::torch::CppFunction::makeFromBoxedFunctor(
                                            std::make_unique<TracingKernel>(schema, op->schema())));
  }
}

void listen_to([[maybe_unused]] void* process_group) {
#ifdef C10D_BACKEND_HAS_HOOKS
  constexpr int64_t kHookId = 0x7261'6e6b'7472'6163;
  auto& group = *static_cast<c10d::ProcessGroup*>(process_group);
  for (const c10::Device& device : group.getDeviceTypes()) {
    if (!device.is_cuda()) continue;
    const auto backend = group.getBackend(device.type());
    if (backend->supportsAbortHooks()) backend->registerAbortHook(kHookId, host->give_up);
  }
#endif
}

void follow(const c10::OperatorHandle& /*op*/, c10::Stack* stack) {
  follow_work(static_cast<uint64_t>(stack->back().toInt()), (*stack)[stack->size() - 2], false);
  stack->resize(stack->size() - 2);
}

// Only a job that calls a back end gets an operator that it did not ask for.
bool offer_to_follow() {
  static const bool is_defined = [] {
    try {
      auto* library = new ::torch::Library(::torch::Library::DEF, "ranktrace", std::nullopt,
                                           __FILE__, __LINE__);
      library->def("follow(__torch__.torch.classes.c10d.Work work, int operation) -> ()",
                   ::torch::CppFunction::makeFromBoxedFunction<follow>());
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }();
  return is_defined;
}

constexpr Adapter kAdapter{guarded_extract_storages,
                           set_lazy_fetcher,
                           run_comm_hook,
                           listen_to,
                           offer_to_follow,
                           [](const void* tensor, std::string_view name) {
                             bucket_layouts().name_parameter(tensor, name);
                           }};

}  // namespace

extern "C" __attribute__((visibility("default"))) const Adapter* ranktrace_start_torch_adapter(
    const Host* plugin) {
  host = plugin;
  try {
    register_kernels();
    return &kAdapter;
  } catch (const std::exception&) {
    return nullptr;
  }
}

}  // namespace ranktrace::collectives::torch::adapter
