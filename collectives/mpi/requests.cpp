#include "collectives/mpi/requests.h"

#include <cstdlib>
#include <new>
#include <utility>

#include "collectives/groups.h"
#include "collectives/handle_table.h"
#include "collectives/mpi/buffer_checks.h"
#include "collectives/mpi/construction.h"
#include "collectives/mpi/probing.h"
#include "collectives/mpi/remarks.h"

namespace ranktrace::collectives::mpi {
namespace {

using record::State;

using record::RemarkKind;
namespace format = record::format;

struct Request {
  Future future;  // None while a persistent request is inactive.
  Future partner;
  Description* persistent = nullptr;  // On the heap.
  Maker maker;
};

constinit HandleTable<Request, 16384> requests;

// A request that is freed, or finds no room here, stays open in this count for good.
void count_open(const Request& request, int64_t change) {
  const plugin::Session* session = plugin::current_session();
  if (session == nullptr || request.future.number() == 0) return;
  record::shared(session->header().tally.open_requests)
      .fetch_add(request.partner.number() == 0 ? change : 2 * change);
}

void advance(const Request& request, State state) {
  request.future.advance(state);
  if (request.partner.number() != 0) request.partner.advance(state);
}

void release(Description* persistent) {
  if (persistent == nullptr) return;
  if (persistent->tag().channel() == record::Channel::collective) {
    free_group(persistent->group());
    note_freed();
  }
  std::free(persistent);
}

bool remember(Handle handle, const Request& request) {
  std::optional<Request> earlier;
  const bool is_kept = requests.exchange(handle, request, earlier);
  // MPI gives all requests that were complete at once the same handle.
  if (earlier) {
    advance(*earlier, State::completed);
    count_open(*earlier, -1);
    release(earlier->persistent);
  }
  if (!is_kept) advance(request, State::untracked);
  return is_kept;
}

void mark_cancelled(Future future) {
  format::Operation* operation = find_operation(future);
  if (operation == nullptr) return;
  format::set_detail(operation->tag, format::Cancellation{});
  mark_group(plugin::current_session()->writer.find_group(operation->group),
             format::kLooseMessages);
}

// Null if it has ended, was cancelled, or has left the ring.
const format::Operation* still_wanted(Future future) {
  const format::Operation* operation = find_operation(future);
  return operation == nullptr || operation->state >= State::completed ||
                 format::detail_of<format::Cancellation>(operation->tag)
             ? nullptr
             : operation;
}

void remark_on_leftover(const Request& request) {
  const format::Operation* open = still_wanted(request.future);
  const bool is_forgotten =
      request.future.number() != 0 && find_operation(request.future) == nullptr;
  if (open != nullptr && open->tag.channel() == record::Channel::collective) {
    add_remark(RemarkKind::open_collective, maker_of(request.future));
  } else if (open != nullptr || is_forgotten) {
    add_remark(RemarkKind::open_request, request.maker);
  } else if (request.persistent != nullptr) {
    add_remark(RemarkKind::unfreed_request, request.maker);
  }
}

}  // namespace

int posted(Call& call, int result, Future future, const void* request, Future partner) {
  if (result != kSuccess) return call.finish(result);
  if (future.number() == 0) std::swap(future, partner);
  if (future.number() == 0) return result;
  const Request made{future, partner, nullptr, maker_of(future)};
  advance(made, State::posted);
  count_open(made, 1);
  remember(abi().read(request), made);
  return result;
}

void prepared(const Call& call, const Description& description, const void* request) {
  plugin::Session* session = plugin::current_session();
  void* memory = session == nullptr ? nullptr : std::malloc(sizeof description);
  if (memory != nullptr) {
    auto* kept = new (memory) Description(description);
    const Maker maker{session->intern_text(call.origin().name, record::Priority::routine),
                      plugin::call_site(*session, call.origin().caller)};
    if (remember(abi().read(request), {{}, {}, &kept->with(format::kNonBlocking), maker})) return;
  }
  // Its starts will not be counted.
  mark_group(description.group(), format::kUnaligned);
  std::free(memory);
}

void start_persistent(Call& call, Handle request) {
  auto known = requests.find(request);
  if (!known || known->persistent == nullptr) return;
  known->future = call.begin(*known->persistent);
  known->future.advance(State::posted);
  count_open(*known, 1);
  requests.insert(request, *known);
}

void note_ready(Handle request, int partitions) {
  const auto known = requests.find(abi().clean(request));
  format::Operation* operation = known ? find_operation(known->future) : nullptr;
  if (operation != nullptr && format::detail_of<format::Partitions>(operation->tag)) {
    static_assert(offsetof(format::Partitions, unready) == 0);
    record::shared(operation->tag.shape[0]).fetch_sub(partitions);
  }
}

void count_leftover_requests() { requests.for_each(remark_on_leftover); }

void cancel_request(Handle request) {
  const auto known = requests.find(request);
  if (!known) return;
  mark_cancelled(known->future);
  mark_cancelled(known->partner);
}

void forget_request(Handle request) {
  const auto known = requests.take(request);
  if (!known) return;
  if (const format::Operation* open = still_wanted(known->future);
      open != nullptr && open->tag.channel() == record::Channel::receive)
    add_remark(RemarkKind::freed_receive, known->maker);
  advance(*known, State::untracked);
  release(known->persistent);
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
    items_[index] = known ? Item{handle, known->future.number(), known->partner.number()} : Item{};
    if (known) advance(*known, State::awaited);
    any_known_ = any_known_ || known.has_value();
    any_unknown_ = any_unknown_ || (!known && handle != abi().null_request);
  }
}

Awaited::~Awaited() {
  if (items_.data() != few_.data()) std::free(items_.data());
}

void Awaited::insist_on_all() const {
  for (const Item& item : items_) {
    for (const uint64_t number : {item.operation, item.partner}) {
      if (format::Operation* operation = find_operation(Future(number)))
        operation->tag.flags |= format::kWaitedFor;
    }
  }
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
  if (any_known_ && result == kSuccess && *flag == 0) note_vain_poll();
  return result;
}

int Awaited::look_at_all(int result, const int* flag) const {
  if (items_.empty() || result != kSuccess || *flag == 0) return look(result, flag);
  for (const Item& item : items_) {
    Future(item.operation).finish(true);
    Future(item.partner).finish(true);
  }
  return result;
}

void Awaited::complete(int index, bool succeeded) {
  if (index < 0 || static_cast<size_t>(index) >= items_.size()) return;
  const Item item = items_[index];
  Future(item.operation).finish(succeeded);
  if (succeeded) check_result_of(Future(item.operation));
  if (item.partner != 0) Future(item.partner).finish(succeeded);
  // MPI may already have given the handle to another thread's new request.
  auto finished = requests.take_if(item.handle, [&](const Request& request) {
    return request.future.number() == item.operation;
  });
  if (!finished) return;
  count_open(*finished, -1);
  finished->future = {};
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
