#include "plugin/stacks/backward.h"

#include <sys/prctl.h>

#include "common/files.h"

namespace ranktrace::plugin {
namespace {

enum class Owner : uint8_t { unknown, autograd, other };

std::atomic<Ref> latest_call = 0;
std::atomic<bool> has_new_gradients = false;
std::atomic<uint32_t> backward_passes = 0;
thread_local Owner owner = Owner::unknown;

[[gnu::noinline]] Owner find_owner() {
  const common::KeepErrno keep;
  std::array<char, 17> name{};
  prctl(PR_GET_NAME, name.data());
  return std::string_view(name.data()).starts_with("pt_autograd_") ? Owner::autograd : Owner::other;
}

bool is_thread_of_autograd() {
  if (owner == Owner::unknown) owner = find_owner();
  return owner == Owner::autograd;
}

}  // namespace

void note_backward_call(Session& session, Caller caller) {
  has_new_gradients.store(true, std::memory_order_relaxed);
  // A pass within a pass, as checkpointing makes one, belongs to the outer call.
  if (is_thread_of_autograd()) return;
  backward_passes.fetch_add(1, std::memory_order_relaxed);
  latest_call.store(call_site(session, caller));
}

void note_optimizer_step() {
  const Session* session = current_session();
  if (session == nullptr || !has_new_gradients.exchange(false)) return;
  auto& [count, ring] = session->header().interpreter.steps;
  record::shared(ring[count % ring.size()]).store(session->writer.position());
  record::shared(count).store(count + 1, std::memory_order_release);
}

Training training_so_far() {
  return {backward_passes.load(std::memory_order_relaxed),
          has_new_gradients.load(std::memory_order_relaxed)};
}

Ref backward_site_of_thread() {
  const Ref site = latest_call.load(std::memory_order_acquire);
  return site != 0 && is_thread_of_autograd() ? site : 0;
}

}  // namespace ranktrace::plugin
