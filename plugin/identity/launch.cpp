#include "plugin/identity/launch.h"

#include <unistd.h>

#include "common/files.h"
#include "common/hash.h"
#include "common/process.h"
#include "common/settings.h"
#include "plugin/identity/process_facts.h"
#include "record/format.h"

namespace ranktrace::plugin {
namespace {

using common::environment;
using record::Launcher;

struct Convention {
  Launcher launcher;
  const char* marker;  // Set in the ranks and not in their launcher.
  const char* rank;
  const char* world_size;
  const char* local_size;
  const char* generation;  // Differs between the attempts of one launcher.
  std::array<const char*, 3> job;
};

// Innermost first: srun may start mpirun, and either may start torchrun.
// clang-format off
constexpr std::array kConventions{
    Convention{Launcher::torchrun, "TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE",
               "TORCHELASTIC_RESTART_COUNT", {"TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT"}},
    Convention{Launcher::open_mpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK",
               "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "PMIX_NAMESPACE",
               {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports", ""}},
    Convention{Launcher::hydra, "PMI_RANK", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", "",
               {"SLURM_JOB_ID", "SLURM_STEP_ID", ""}},
    Convention{Launcher::slurm, "SLURM_STEP_ID", "SLURM_PROCID", "SLURM_NTASKS", "", "",
               {"SLURM_JOB_ID", "SLURM_STEP_ID", ""}},
};
// clang-format on

int rank_number(const char* variable, int otherwise) {
  const auto value = common::parse_unsigned(environment(variable));
  return value && *value <= record::format::kMaxRanks ? static_cast<int>(*value) : otherwise;
}

uint64_t job_token(uint64_t from_launcher) {
  const std::string_view chosen = common::text_of(common::setting::kJob);
  return chosen.empty() ? from_launcher : common::mix_text(0, chosen);
}

void set_launcher(Launch& launch, pid_t pid) {
  const auto status = common::process_status(pid);
  launch.launcher_pid = pid;
  launch.launcher_start_ticks = status ? status->start_ticks : 0;
  launch.attempt_key = common::mix(common::mix(0, pid), launch.launcher_start_ticks);
}

pid_t nearest_ancestor_without(const char* variable) {
  const auto entry = common::Text<512>::of(variable, '=', environment(variable));
  pid_t pid = getppid();
  while (pid > 1) {
    // The status comes second: a dying process shows no environment, whatever it had.
    const bool has_entry = common::started_with(pid, entry);
    const auto status = common::process_status(pid);
    if (!status || status->parent == 0 || !(has_entry || status->dying)) break;
    pid = status->parent;
  }
  return pid;
}

// MPICH's launcher names the job in no variable, but gives each node's proxy its own address.
uint64_t add_control_port(uint64_t token, pid_t proxy) {
  std::array<char, 2048> buffer{};
  std::string_view arguments =
      common::read_start(common::Text<32>::of("/proc/", proxy, "/cmdline").c_str(), buffer);
  while (!arguments.empty()) {
    if (common::take_field(arguments, '\0') == "--control-port")
      return common::mix_text(token, common::take_field(arguments, '\0'));
  }
  return token;
}

std::optional<Launch> read_launch(const Convention& convention) {
  if (environment(convention.marker).empty()) return std::nullopt;
  Launch launch{convention.launcher, rank_number(convention.rank, -1),
                rank_number(convention.world_size, 0), rank_number(convention.local_size, 0)};
  if (launch.rank < 0 || launch.rank >= launch.world_size) return std::nullopt;
  set_launcher(launch, nearest_ancestor_without(convention.marker));
  launch.attempt_key = common::mix_text(launch.attempt_key, environment(convention.generation));
  for (const char* variable : convention.job) {
    const std::string_view value = environment(variable);
    if (!value.empty()) launch.job = common::mix_text(launch.job, value);
  }
  if (convention.launcher == Launcher::hydra)
    launch.job = add_control_port(launch.job, launch.launcher_pid);
  launch.job = job_token(launch.job);
  return launch;
}

template <typename Accept>
std::optional<Launch> first_launch(Accept accept) {
  for (const Convention& convention : kConventions) {
    if (const auto launch = read_launch(convention); launch && accept(*launch)) return launch;
  }
  return std::nullopt;
}

bool is_launcher_program() {
  std::array<char, 1024> buffer{};
  std::string_view arguments = common::read_start("/proc/self/cmdline", buffer);
  for (int index = 0; index < 4; ++index) {
    const std::string_view word = common::base_name(common::take_field(arguments, '\0'));
    for (const std::string_view launcher :
         {"torchrun", "torch.distributed.run", "torch.distributed.launch", "accelerate",
          "deepspeed", "deepspeed.launcher.launch"}) {
      if (word == launcher) return true;
    }
  }
  return false;
}

}  // namespace

std::optional<Launch> direct_launch() {
  // Whoever adopts a dead rank's child lacks the variables too, and is no launcher.
  if (process_facts().forked || process_facts().first_parent != getppid()) return std::nullopt;
  const auto launch = first_launch([](const Launch& /*any*/) { return true; });
  // srun starts launchers and single programs as often as ranks.
  const bool direct = launch && launch->launcher != Launcher::slurm &&
                      launch->launcher_pid == getppid() && !is_launcher_program();
  return direct ? launch : std::nullopt;
}

std::optional<Launch> mpi_launch() {
  return first_launch([](const Launch& launch) { return launch.launcher != Launcher::torchrun; });
}

Launch launch_as(int rank, int world_size, std::string_view rendezvous) {
  const auto agreeing = first_launch(
      [&](const Launch& launch) { return launch.rank == rank && launch.world_size == world_size; });
  if (agreeing) return *agreeing;

  Launch launch{Launcher::unknown, rank, world_size};
  set_launcher(launch, getppid());
  if (!rendezvous.empty()) launch.attempt_key = launch.job = common::mix_text(0, rendezvous);
  if (world_size == 1) launch.attempt_key = common::mix(launch.attempt_key, getpid());
  launch.job = job_token(launch.job);
  return launch;
}

bool has_launcher_variables() {
  return std::any_of(kConventions.begin(), kConventions.end(), [](const Convention& convention) {
    return !environment(convention.marker).empty();
  });
}

}  // namespace ranktrace::plugin
