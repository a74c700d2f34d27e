"""Two hosts with a core each, which are network namespaces, joined by a link of limited rate. It needs root."""
import os
import subprocess
from pathlib import Path

# From a range that is set aside for documentation.
ADDRESSES = ("192.0.2.1", "192.0.2.2")


class TwoHosts:
    def __init__(self, scratch: Path, gbits: float) -> None:
        os.environ["PATH"] += ":/usr/sbin:/sbin"
        self.holders = []
        for index in range(2):
            script = f"hostname node{index}; ip link set lo up; echo ready; exec cat"
            holder = subprocess.Popen(["unshare", "--net", "--uts", "sh", "-ec", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            assert holder.stdout and holder.stdout.readline()
            self.holders.append(holder)
        subprocess.run([*self.inside(0), *f"ip link add wire type veth peer name wire netns {self.holders[1].pid}".split()], check=True)
        for index, address in enumerate(ADDRESSES):
            limit = f"tc qdisc add dev wire root tbf rate {gbits}gbit burst 128k latency 100ms"
            subprocess.run([*self.inside(index), "sh", "-ec", f"ip address add {address}/24 dev wire; ip link set wire mtu 9000 up; {limit}"], check=True)
        self.agent = scratch / "agent"
        self.agent.write_text(f'#!/bin/sh\nshift\nexec {" ".join(self.inside(1))} sh -c "$*"\n')
        self.agent.chmod(0o700)

    def __enter__(self) -> "TwoHosts":
        return self

    def __exit__(self, *_: object) -> None:
        for holder in self.holders:
            holder.communicate()

    def inside(self, index: int) -> list[str]:
        core = sorted(os.sched_getaffinity(0))[index]
        return ["taskset", "-c", str(core), "nsenter", "--target", str(self.holders[index].pid), "--net", "--uts"]

    def mpirun(self) -> list[str]:
        options = f"--allow-run-as-root --bind-to none -n 2 --host {','.join(ADDRESSES)} --mca pml ob1 --mca plm_rsh_agent"
        return [*self.inside(0), "mpirun", *options.split(), str(self.agent), "env", "OMP_PROC_BIND=false"]
