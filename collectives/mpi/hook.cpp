#include "collectives/mpi/hook.h"

namespace ranktrace::collectives::mpi {

void* Next::look_up() {
  void* found = plugin::next_symbol(name_);
  if (std::string_view name = name_; found == nullptr && name.ends_with("_c")) {
    name.remove_suffix(2);
    found = plugin::next_symbol(common::Text<64>::of(name).c_str());
    is_narrowed_.store(true, std::memory_order_relaxed);
  }
  address_.store(found, std::memory_order_release);
  return found;
}

int refuse_large_count(Handle communicator) {
  constexpr int kCountError = 2;
  if (find_library() != nullptr) {
    library().call.call_errhandler(communicator == 0 ? abi().world : communicator, kCountError);
  }
  return kCountError;
}

}  // namespace ranktrace::collectives::mpi
