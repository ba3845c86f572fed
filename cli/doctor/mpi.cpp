// The MPI whose launcher is on the PATH.
#include <fmt/format.h>

#include "cli/doctor/checks.h"
#include "cli/doctor/scratch.h"
#include "common/text.h"

namespace ranktrace::cli::doctor {
namespace {

struct Family {
  std::string_view sign;  // In what the launcher prints for --version.
  std::string_view name;
  std::string_view options_for_this_node;
};

// Open MPI 4 does not start without some ssh, although it needs none here.
constexpr std::string_view kOpenMpiOptions =
    "--allow-run-as-root --oversubscribe --bind-to none --host localhost:2 --mca pml ob1 "
    "--mca btl self,vader --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1 "
    "--mca plm_rsh_agent /bin/false";
constexpr std::string_view kHydraOptions = "-launcher fork -hosts 127.0.0.1";

constexpr std::array kFamilies{
    Family{"Open MPI", "Open MPI", kOpenMpiOptions}, Family{"OpenRTE", "Open MPI", kOpenMpiOptions},
    Family{"HYDRA", "MPICH", kHydraOptions}, Family{"Intel(R) MPI", "Intel MPI", kHydraOptions}};

// The first word after `sign` that starts with a digit.
std::string_view version_after(std::string_view sign, std::string_view output) {
  output = common::slice(output, output.find(sign));
  output = common::slice(output, output.find_first_of("0123456789"));
  return common::slice(output, 0, output.find_first_of(" \n"));
}

// One from elsewhere on the PATH may belong to another MPI, so it comes second.
std::string compiler_for(const std::filesystem::path& launcher) {
  const std::string beside = locate(launcher.parent_path() / "mpicc");
  return beside.empty() ? locate("mpicc") : beside;
}

}  // namespace

Checks check_mpi(Mpi& mpi) {
  mpi.launcher = locate("mpirun");
  if (mpi.launcher.empty()) mpi.launcher = locate("mpiexec");
  if (mpi.launcher.empty()) return {{Health::absent, "MPI", "no mpirun or mpiexec is on the PATH"}};
  mpi.compiler = compiler_for(mpi.launcher);
  const Run run = Scratch().run({mpi.launcher, "--version"});
  for (const Family& family : kFamilies) {
    if (!run.succeeded() || !common::contains(run.output, family.sign)) continue;
    for (std::string_view rest = family.options_for_this_node; !rest.empty();)
      mpi.options_for_this_node.emplace_back(common::take_field(rest, ' '));
    return {{Health::ok, "MPI",
             fmt::format("{} {}, {}", family.name, version_after(family.sign, run.output),
                         mpi.launcher)}};
  }
  return {
      {Health::warning, "MPI",
       mpi.launcher + (run.succeeded() ? " is of an unknown kind" : " fails to give its version"),
       "link the job to a shared MPI with the ABI of Open MPI, MPICH or MPI 5", run.output}};
}

}  // namespace ranktrace::cli::doctor
