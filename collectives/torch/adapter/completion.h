// Learns when a Work ends, without calling anything that its backend might answer with a throw.
#pragma once

#include <cxxabi.h>

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "collectives/torch/adapter/arguments.h"
#include "collectives/torch/host.h"

namespace ranktrace::collectives::torch::adapter {

using WorkPointer = c10::intrusive_ptr<c10d::Work>;

inline const Host* host = nullptr;  // Set once, before any kernel is registered.

// Gloo's classes are private to libtorch, so they are known by name.
inline bool derives_from(const std::type_info& type, std::string_view mangled_name) {
  if (type.name() == mangled_name) return true;
  const auto* derived = dynamic_cast<const abi::__si_class_type_info*>(&type);
  return derived != nullptr && derives_from(*derived->__base_type, mangled_name);
}

enum class Signal { none, future, end_callback, wait };

inline Signal find_signal(const std::type_info& type) {
  const std::string_view name = type.name();
  if (derives_from(type, "N4c10d16ProcessGroupGloo9AsyncWorkE")) return Signal::future;
  if (name == "N4c10d16ProcessGroupGloo8SendWorkE" ||
      name == "N4c10d16ProcessGroupGloo8RecvWorkE") {
    return Signal::end_callback;
  }
  // NCCL's future completes when the work is enqueued, which says nothing about its end.
  return name.find("LambdaWork") == std::string_view::npos ? Signal::none : Signal::wait;
}

inline Signal signal_of(const c10d::Work& work) {
  // The last type's address, with its signal in the two lowest bits.
  static std::atomic<uintptr_t> last = 0;
  const auto type = reinterpret_cast<uintptr_t>(&typeid(work));
  const uintptr_t bits = last.load(std::memory_order_relaxed) ^ type;
  if (bits <= static_cast<uintptr_t>(Signal::wait)) return static_cast<Signal>(bits);
  const Signal signal = find_signal(typeid(work));
  last.store(type | static_cast<uintptr_t>(signal), std::memory_order_relaxed);
  return signal;
}

inline record::State state_after(bool failed) {
  return failed ? record::State::failed : record::State::completed;
}

// Gloo's works run the profiler's callback when they finish, under their mutex.
class EndCallback : c10d::Work {
 public:
  static void add(c10d::Work& work, uint64_t operation) {
    const std::lock_guard lock(work.*(&EndCallback::mutex_));
    // Two words fit into a std::function, which then allocates nothing.
    const auto note_end = [&work, operation] {
      host->advance(operation, state_after(work.*(&EndCallback::exception_) != nullptr));
    };
    std::function<void()>& callback = work.*(&EndCallback::recordFunctionEndCallback_);
    if (work.*(&EndCallback::completed_)) {
      note_end();
    } else if (!callback) {
      callback = note_end;
    } else {
      callback = [note_end, previous = std::move(callback)] {
        note_end();
        previous();
      };
    }
  }
};

class ForwardingWork : public c10d::Work {
 public:
  explicit ForwardingWork(WorkPointer work)
      : Work(-1, work->retrieveOpType()), work_(std::move(work)) {}

  bool wait(std::chrono::milliseconds timeout) override { return work_->wait(timeout); }
  bool isCompleted() override { return work_->isCompleted(); }
  bool isSuccess() const override { return work_->isSuccess(); }
  std::exception_ptr exception() const override { return work_->exception(); }
  std::vector<at::Tensor> result() override { return work_->result(); }
  void synchronize() override { work_->synchronize(); }
  void abort() override { work_->abort(); }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override { return work_->getFuture(); }
  uint64_t getSequencenumber() const override { return work_->getSequencenumber(); }

 protected:
  WorkPointer work_;
};

inline void replace_work(const c10::IValue& boxed, WorkPointer work) {
  boxed.toObjectRef().setSlot(0, c10::IValue::make_capsule(std::move(work)));
}

// Gloo's reduce-scatter does its last step inside `wait`, and has neither of the other signals.
class WaitObserver : public ForwardingWork {
 public:
  WaitObserver(WorkPointer work, uint64_t operation)
      : ForwardingWork(std::move(work)), operation_(operation) {}

  bool wait(std::chrono::milliseconds timeout) override {
    struct Outcome {
      const WaitObserver& observer;
      bool failed = true;
      ~Outcome() { host->advance(observer.operation_, state_after(failed)); }
    } outcome{*this};
    host->note_wait(operation_);
    const bool finished = work_->wait(timeout);
    outcome.failed = !finished;
    return finished;
  }

 private:
  uint64_t operation_;
};

// torch's own word on the end of work on a GPU. False if this torch or this work gives none.
template <typename Work>
bool follow_result([[maybe_unused]] uint64_t operation, [[maybe_unused]] Work& work) {
#ifdef C10D_BACKEND_HAS_HOOKS
  if constexpr (requires { work.hasFutureResult(); }) {
    if (!work.hasFutureResult() || !host->hand_over(operation)) return false;
    host->advance(operation, record::State::posted);
    work.getFutureResult()->addCallback(
        [operation](c10::ivalue::Future& result) {
          const bool failed = result.hasError() || result.constValue().toInt() !=
                                                       static_cast<int>(c10d::WorkResult::SUCCESS);
          host->advance(operation, state_after(failed));
        },
        /*uses_future=*/false);
    return true;
  }
#endif
  return false;
}

// `boxed` is the operator's last result. It holds no Work after a synchronous call on a GPU.
inline void follow_work(uint64_t operation, const c10::IValue& boxed, bool is_synchronous) {
  c10d::Work* work = object_in<c10d::Work>(boxed);
  Signal signal = work == nullptr ? Signal::none : signal_of(*work);
  if (signal == Signal::none && work != nullptr && follow_result(operation, *work)) return;
  // The end callback is cheaper, but comes after all that the caller may chain to the future.
  if (signal == Signal::future && is_synchronous) signal = Signal::end_callback;
  host->advance(operation,
                signal == Signal::none ? record::State::untracked : record::State::posted);
  if (work != nullptr) host->note_work(work, operation);
  if (signal == Signal::future) {
    work->getFuture()->addCallback(
        [operation](c10::ivalue::Future& future) {
          host->advance(operation, state_after(future.hasError()));
        },
        /*uses_future=*/false);
  } else if (signal == Signal::end_callback) {
    EndCallback::add(*work, operation);
  } else if (signal == Signal::wait) {
    replace_work(boxed,
                 c10::make_intrusive<WaitObserver>(WorkPointer::reclaim_copy(work), operation));
  }
}

}  // namespace ranktrace::collectives::torch::adapter
