#include "collectives/mpi/requests.h"

#include <cstdlib>
#include <new>
#include <utility>

#include "collectives/handle_table.h"
#include "common/clock.h"

namespace ranktrace::collectives::mpi {
namespace {

using record::State;

struct Request {
  Future future;                      // None while a persistent request is inactive.
  Description* persistent = nullptr;  // On the heap.
};

constinit HandleTable<Request, 16384> requests;

// A request that is freed, or finds no room here, stays open in this count for good.
void count_open(Future future, int64_t change) {
  const plugin::Session* session = plugin::current_session();
  if (session != nullptr && future.number() != 0)
    record::shared(session->header().tally.open_requests).fetch_add(change);
}

void remember(Handle handle, const Request& request) {
  // MPI gives all requests that were complete at once the same handle.
  if (const auto earlier = requests.take(handle)) {
    earlier->future.finish(true);
    count_open(earlier->future, -1);
    std::free(earlier->persistent);
  }
  if (!requests.insert(handle, request)) request.future.advance(State::untracked);
}

}  // namespace

int posted(Call& call, int result, Future future, const void* request) {
  if (result != kSuccess) return call.finish(result);
  if (future.number() == 0) return result;
  future.advance(State::posted);
  count_open(future, 1);
  remember(abi().read(request), {future});
  return result;
}

int prepared(int result, const Description& description, const void* request) {
  void* memory = result == kSuccess ? std::malloc(sizeof description) : nullptr;
  if (memory != nullptr) {
    auto* kept = new (memory) Description(description);
    remember(abi().read(request), {Future(), &kept->with(record::format::kNonBlocking)});
  }
  return result;
}

void start_persistent(Call& call, Handle request) {
  auto known = requests.find(request);
  if (!known || known->persistent == nullptr) return;
  known->future = call.begin(*known->persistent);
  known->future.advance(State::posted);
  count_open(known->future, 1);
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
  std::free(known->persistent);
}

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
    any_unknown_ = any_unknown_ || (!known && handle != abi().null_request);
  }
}

Awaited::~Awaited() {
  if (items_.data() != few_.data()) std::free(items_.data());
}

int Awaited::complete_all(int result, const int* flag) {
  if (result != kSuccess) return fail_finished(result);
  if (flag != nullptr && *flag == 0) return look(result, flag);
  for (size_t index = 0; index < items_.size(); ++index) complete(static_cast<int>(index), true);
  return result;
}

int Awaited::complete_one(int result, const int* index, const int* flag) {
  if (result != kSuccess) return fail_finished(result);
  if (flag != nullptr && *flag == 0) return look(result, flag);
  complete(*index, true);
  return result;
}

int Awaited::complete_some(int result, const int* count, const int* indices) {
  if (result != kSuccess) return fail_finished(result);
  for (int item = 0; item < *count; ++item) complete(indices[item], true);
  return look(result, count);
}

int Awaited::look(int result, const int* flag) const {
  if (any_known_ && result == kSuccess && *flag == 0) note_poll(common::roughly_now());
  return result;
}

void Awaited::complete(int index, bool succeeded) {
  if (index < 0 || static_cast<size_t>(index) >= items_.size()) return;
  const Item item = items_[index];
  Future(item.operation).finish(succeeded);
  // MPI may already have given the handle to another thread's new request.
  auto finished = requests.take_if(item.handle, [&](const Request& request) {
    return request.future.number() == item.operation;
  });
  if (!finished) return;
  count_open(std::exchange(finished->future, Future()), -1);
  if (finished->persistent != nullptr) requests.insert(item.handle, *finished);
}

int Awaited::fail_finished(int result) {
  for (size_t index = 0; index < items_.size(); ++index) {
    if (abi().read(requests_, index) == abi().null_request)
      complete(static_cast<int>(index), false);
  }
  return result;
}

}  // namespace ranktrace::collectives::mpi
