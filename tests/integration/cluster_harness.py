"""Several hosts on this machine. Each has its own network, mounts, processes, name and clocks.

head ──┬── node-a      The head has the bridge and the launchers. It shares the test's process
       ├── node-b      ids, so that it can enter the nodes as ssh would.
       └── node-c      All see the same files, but for /dev/shm and the test's `local` folder.
"""

import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, wait_for

NODES = ("node-a", "node-b", "node-c")
ADDRESSES = {name: f"10.77.0.{number}" for number, name in enumerate(("head", *NODES), 1)}
CLOCK_SKEWS = {"node-a": 0, "node-b": 500_000, "node-c": 9_000}
# Without one of its own, the bridge takes a port's, and that port reaches the head even when cut.
BRIDGE_MAC = "02:00:0a:4d:00:01"

RSH = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
host=$1 && shift
exec nsenter --all --wd=/proc/self/cwd --target "$(cat '{folder}'/"$host".pid)" sh -c "$*"
"""


def check_namespaces():
    probe = (
        "unshare --net --mount --pid --uts --time --fork ip link add one type veth peer name two"
    )
    tools = all(map(shutil.which, ("unshare", "nsenter", "ip")))
    if not tools or subprocess.run(probe.split(), capture_output=True, check=False).returncode:
        pytest.skip("several hosts need root, namespaces and veth, and iproute2")


def mpirun(cluster, mpi, tasks_of_node, *command, nodes=NODES[:2]):
    """The stand-in for ssh passes the whole environment on, as `-x` would for each variable."""
    hosts = ",".join(f"{name}:{tasks_of_node}" for name in nodes)
    if mpi == "mpich":
        options = f"mpirun.mpich -launcher ssh -launcher-exec {cluster.rsh} -hosts {hosts}"
    else:
        options = (
            f"mpirun.openmpi --allow-run-as-root --host {hosts} --bind-to none --mca pml ob1"
            f" --mca plm_rsh_agent {cluster.rsh} --mca plm_rsh_no_tree_spawn 1 --mca btl self,tcp"
            " --mca mpi_yield_when_idle 1 --mca rtc ^hwloc"
        )
    return cluster.on("head", *options.split(), "-n", tasks_of_node * len(nodes), *command)


class Cluster:
    def __init__(self, folder):
        check_namespaces()
        self.folder = folder
        self.local = folder / "local"
        self.holders = {}
        self.pids = {}
        self.local.mkdir()
        lines = [f"{address} {name}\n" for name, address in ADDRESSES.items()]
        (folder / "hosts").write_text("127.0.0.1 localhost\n" + "".join(lines))
        self.rsh = folder / "rsh"
        self.rsh.write_text(RSH.format(folder=folder))
        self.rsh.chmod(0o755)

    def start(self):
        self.boot("head", [])
        self.shell(
            "head",
            f"ip link add eth0 address {BRIDGE_MAC} type bridge"
            f" && ip address add {ADDRESSES['head']}/24 dev eth0 && ip link set eth0 up",
        )
        for name in NODES:
            skew = ["--time", f"--monotonic={CLOCK_SKEWS[name]}"]
            self.boot(name, ["--pid", "--mount-proc", *skew])
            self.shell(
                "head",
                f"ip link add {name} type veth peer name eth0 netns {self.pids[name]}"
                f" && ip link set {name} master eth0 up",
            )
            self.shell(name, f"ip address add {ADDRESSES[name]}/24 dev eth0 && ip link set eth0 up")

    def boot(self, name, options):
        ready = self.folder / f"{name}.ready"
        # A shell stays as the first process, since somebody has to reap the orphans.
        script = (
            f"hostname {name} && ip link set lo up && mount --bind '{self.folder}/hosts' /etc/hosts"
            f" && mount -t tmpfs none /dev/shm && mount -t tmpfs none '{self.local}'"
            f" && touch '{ready}' && read -r never"
        )
        unshare = ["unshare", "--net", "--mount", "--uts", "--fork", "--kill-child", *options]
        holder = subprocess.Popen([*unshare, "bash", "-c", script], stdin=subprocess.PIPE)
        self.holders[name] = holder
        wait_for(ready.exists, f"{name} to boot")
        self.pids[name] = int(Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text())
        (self.folder / f"{name}.pid").write_text(str(self.pids[name]))

    def on(self, name, *command):
        """The command that runs this one on that host."""
        target = ["--target", str(self.pids[name])]
        # To enter other process ids, nsenter forks, and it passes no signal on.
        spaces = ["--net", "--mount", "--uts"] if name == "head" else ["--all"]
        return ["nsenter", *spaces, "--wd=/proc/self/cwd", *target, *map(str, command)]

    def torchrun(self, *arguments):
        """The command for one rank on each node. All write to one log, as under a scheduler."""
        common = [f"--nnodes={len(NODES)}", f"--master-addr={ADDRESSES['node-a']}", *arguments]
        launchers = [
            shlex.join(self.on(name, ROOT / ".venv/bin/torchrun", f"--node-rank={index}", *common))
            for index, name in enumerate(NODES)
        ]
        return ["bash", "-c", " & ".join([*launchers, "wait"])]

    def apart(self, name, *command):
        """Like `on`, in a working folder that no other host sees."""
        return self.on(name, "sh", "-c", 'cd "$0" && exec "$@"', self.local, *command)

    def local_folder(self, name):
        """That folder, as the test sees it."""
        return Path(f"/proc/{self.pids[name]}/root{self.local}")

    def shell(self, name, script):
        subprocess.run(self.on(name, "sh", "-c", script), check=True, timeout=60)

    def cut_link(self, name):
        self.shell("head", f"ip link set {name} nomaster")

    def kill(self, name):
        """Every process of the host ends at once, its watcher too."""
        self.holders[name].kill()
        self.holders[name].wait()

    def power_off(self, name):
        """The same, without even a closed connection for the others to see."""
        self.cut_link(name)
        self.kill(name)

    def stop(self):
        for name, holder in self.holders.items():
            self.kill(name)
            holder.stdin.close()
