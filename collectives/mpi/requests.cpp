#include "collectives/mpi/requests.h"

#include <cstdlib>
#include <new>

#include "collectives/handle_table.h"

namespace ranktrace::collectives::mpi {
namespace {

using record::State;

struct Request {
  Future future;
  void* owned = nullptr;
  bool is_persistent = false;  // `owned` is then its Description.
};

constinit HandleTable<Request, 16384> requests;
std::atomic<bool> owns_memory = false;

void remember(Handle handle, const Request& request) {
  // MPI gives all requests that were complete at once the same handle.
  if (const auto earlier = requests.take(handle)) {
    earlier->future.finish(true);
    std::free(earlier->owned);
  }
  if (!requests.insert(handle, request)) request.future.advance(State::untracked);
}

}  // namespace

int posted(int result, Future future, const void* request, void* owned) {
  if (result != kSuccess) {
    future.finish(false);
    std::free(owned);
  } else if (future.number() != 0 || owned != nullptr) {
    if (owned != nullptr) owns_memory.store(true);
    future.advance(State::posted);
    remember(abi().read(request), {future, owned});
  }
  return result;
}

int prepared(int result, const Description& description, const void* request) {
  void* memory = result == kSuccess ? std::malloc(sizeof description) : nullptr;
  if (memory != nullptr) {
    auto* kept = new (memory) Description(description);
    remember(abi().read(request), {Future(), &kept->with(record::format::kNonBlocking), true});
  }
  return result;
}

void start_persistent(Call& call, Handle request) {
  auto known = requests.find(request);
  if (!known || !known->is_persistent) return;
  known->future = call.begin(*static_cast<const Description*>(known->owned));
  known->future.advance(State::posted);
  requests.insert(request, *known);
}

void cancel_request(Handle request) {
  const auto known = requests.find(request);
  const plugin::Session* session = plugin::current_session();
  if (!known || session == nullptr) return;
  if (const auto* operation = session->writer.find_operation(known->future.number())) {
    if (Group* group = session->writer.find_group(operation->group)) {
      record::shared(group->flags).fetch_or(record::format::kLooseMessages);
    }
  }
}

void forget_request(Handle request) {
  const auto known = requests.take(request);
  if (!known) return;
  known->future.advance(State::untracked);
  if (known->is_persistent) std::free(known->owned);
}

bool requests_own_memory() { return owns_memory.load(std::memory_order_relaxed); }

Awaited::Awaited(const void* requests_given, int count) : requests_(requests_given) {
  if (requests_ == nullptr || count <= 0) return;
  const auto size = static_cast<size_t>(count);
  auto* memory =
      size <= few_.size() ? few_.data() : static_cast<Item*>(std::malloc(size * sizeof(Item)));
  items_ = {memory, memory == nullptr ? 0 : size};
  for (size_t index = 0; index < items_.size(); ++index) {
    const Handle handle = abi().read(requests_, index);
    const auto known = handle == abi().null_request ? std::nullopt : requests.find(handle);
    items_[index] = known ? Item{handle, known->future.number()} : Item{};
    if (known) known->future.advance(State::awaited);
    any_known_ = any_known_ || known.has_value();
  }
}

Awaited::~Awaited() {
  if (items_.data() != few_.data()) std::free(items_.data());
}

int Awaited::complete_all(int result, const int* flag) {
  if (result != kSuccess) return fail_finished(result);
  if (flag != nullptr && *flag == 0) return result;
  for (size_t index = 0; index < items_.size(); ++index) complete(static_cast<int>(index), true);
  return result;
}

int Awaited::complete_one(int result, const int* index, const int* flag) {
  if (result != kSuccess) return fail_finished(result);
  if (flag == nullptr || *flag != 0) complete(*index, true);
  return result;
}

int Awaited::complete_some(int result, const int* count, const int* indices) {
  if (result != kSuccess) return fail_finished(result);
  for (int item = 0; item < *count; ++item) complete(indices[item], true);
  return result;
}

void Awaited::complete(int index, bool succeeded) {
  if (index < 0 || static_cast<size_t>(index) >= items_.size()) return;
  const Item item = items_[index];
  Future(item.operation).finish(succeeded);
  // MPI may already have given the handle to another thread's new request.
  const auto finished = requests.take_if(item.handle, [&](const Request& request) {
    return !request.is_persistent && request.future.number() == item.operation;
  });
  if (finished) std::free(finished->owned);
}

int Awaited::fail_finished(int result) {
  for (size_t index = 0; index < items_.size(); ++index) {
    if (abi().read(requests_, index) == abi().null_request)
      complete(static_cast<int>(index), false);
  }
  return result;
}

}  // namespace ranktrace::collectives::mpi
