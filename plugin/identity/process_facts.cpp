#include "plugin/identity/process_facts.h"

#include <unistd.h>

#include "common/clock.h"
#include "common/settings.h"
#include "plugin/stacks/loaded_modules.h"
#include "record/live/live_folder.h"

namespace ranktrace::plugin {
namespace {

// Built before the constructor function that fills it.
[[gnu::init_priority(101)]] ProcessFacts facts;
thread_local pid_t known_thread_id = 0;

}  // namespace

const ProcessFacts& process_facts() { return facts; }

void note_process_start() {
  facts.pid = getpid();
  facts.first_parent = getppid();
  facts.start_wall_time = common::wall_time();
  std::array<char, PATH_MAX> buffer{};
  if (getcwd(buffer.data(), buffer.size()) != nullptr) facts.start_folder << buffer.data();
  facts.live_root = record::live_root();
  if (const auto own = module_at(&facts)) facts.library = absolute_path(own->name);
  facts.enabled = common::is_on(common::setting::kEnabled);
  facts.takes_snapshots = common::is_on(common::setting::kSnapshots);
  facts.preloaded =
      common::contains(common::environment("LD_PRELOAD"), common::base_name(facts.library));
}

void note_fork() {
  facts.pid = getpid();
  facts.forked = true;
  known_thread_id = 0;
}

bool is_own_process() { return getpid() == facts.pid; }

common::Path absolute_path(std::string_view path) {
  if (path.starts_with('/')) return common::Path::of(path);
  while (path.starts_with("./")) path.remove_prefix(2);
  return common::Path::of(facts.start_folder, '/', path);
}

pid_t thread_id() {
  if (known_thread_id == 0) known_thread_id = gettid();
  return known_thread_id;
}

}  // namespace ranktrace::plugin
