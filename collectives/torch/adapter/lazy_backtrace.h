// The stack that TORCH_SHOW_CPP_STACKTRACES adds to a message. A throw only keeps addresses; they
// get names when the message is read. c10's default would look each up anew, at milliseconds a
// message.
#pragma once

#include <c10/util/Logging.h>
#include <c10/util/Type.h>
#include <dlfcn.h>
#include <execinfo.h>

#include <mutex>
#include <unordered_map>

namespace ranktrace::collectives::torch::adapter {

class LazyBacktrace : public c10::OptimisticLazyValue<std::string> {
 public:
  LazyBacktrace() : count_(backtrace(addresses_.data(), static_cast<int>(addresses_.size()))) {}

 private:
  static std::string describe(const char* address) {
    Dl_info found{};
    if (dladdr(address - 1, &found) == 0) return "<unknown function>";
    const auto offset = address - static_cast<const char*>(found.dli_fbase);
    return c10::str(
        found.dli_sname == nullptr ? "<unknown function>" : c10::demangle(found.dli_sname), " (",
        found.dli_fname, "+0x", std::hex, offset, ")");
  }

  // The lock is not held across dladdr, which takes the loader's.
  static std::string name_of(const void* address) {
    static auto* const names = new std::unordered_map<const void*, std::string>;
    static std::mutex mutex;
    std::unique_lock lock(mutex);
    if (const auto known = names->find(address); known != names->end()) return known->second;
    lock.unlock();
    std::string name = describe(static_cast<const char*>(address));
    lock.lock();
    return (*names)[address] = std::move(name);
  }

  std::string compute() const override {
    std::string text;
    for (int index = 1; index < count_; ++index) {
      text.append("frame #").append(std::to_string(index - 1)).append(": ");
      text.append(name_of(addresses_[index])).append("\n");
    }
    return text;
  }

  std::array<void*, 64> addresses_{};
  int count_;
};

inline void set_lazy_fetcher() {
  c10::SetStackTraceFetcher([]() -> c10::Backtrace { return std::make_shared<LazyBacktrace>(); });
}

}  // namespace ranktrace::collectives::torch::adapter
