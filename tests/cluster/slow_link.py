#!/usr/bin/env python3
"""Times steps on two hosts that a slowed link joins, beside `plan`'s prediction. Needs root, for namespaces and TUN devices.

Each host is a network namespace with one core. The link is a relay between two TUN devices, since many kernels lack netem.
"""
import argparse
import collections
import fcntl
import json
import os
import select
import statistics
import struct
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

TEXT = Path(__file__).resolve().parent.parent / "fixtures/oracle/text.txt"
TUNSETIFF, IFF_TUN_NO_PI, MTU = 0x400454CA, 0x1001, 65000
# From a range that is set aside for documentation.
ADDRESSES = ("192.0.2.1", "192.0.2.2")
CASES = {
    "2 stages": "--model llama-small --batch-size 8 --microbatch-size 1 --schedule 1f1b",
    "2 replicas, 1 microbatch each": "--model llama-small --replicas 2 --batch-size 6 --microbatch-size 3 --schedule 1f1b",
    "2 replicas, 4 microbatches each": "--model llama-small --replicas 2 --batch-size 8 --microbatch-size 1 --schedule 1f1b",
}


def relay(ends: list[int], bytes_per_second: float, delay: float) -> None:
    """A packet waits for those before it, takes its own time on the wire, and arrives after the delay."""
    flying: dict[int, collections.deque[tuple[float, bytes]]] = {end: collections.deque() for end in ends}
    free_at = dict.fromkeys(ends, 0.0)
    while True:
        due = [queue[0][0] for queue in flying.values() if queue]
        for end in select.select(ends, [], [], max(0.0, min(due) - time.monotonic()) if due else None)[0]:
            packet, other = os.read(end, MTU + 100), ends[1 - ends.index(end)]
            free_at[other] = max(free_at[other], time.monotonic()) + len(packet) / bytes_per_second
            flying[other].append((free_at[other] + delay, packet))
        for end, queue in flying.items():
            while queue and queue[0][0] <= time.monotonic():
                os.write(end, queue.popleft()[1])


class Hosts:
    def __init__(self, scratch: Path, gbits: float, delay_ms: float) -> None:
        self.holders, ends = [], []
        for index, address in enumerate(ADDRESSES):
            script = f"hostname node{index}; ip link set lo up; echo ready; exec cat"
            holder = subprocess.Popen(["unshare", "--net", "--uts", "sh", "-ec", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            assert holder.stdout and holder.stdout.readline()
            self.holders.append(holder)
            ends.append(os.open("/dev/net/tun", os.O_RDWR))
            name = fcntl.ioctl(ends[-1], TUNSETIFF, struct.pack("16sH", b"slow%d", IFF_TUN_NO_PI))[:16].rstrip(b"\0").decode()
            subprocess.run(["ip", "link", "set", name, "netns", str(holder.pid)], check=True)
            subprocess.run([*self.inside(index), "sh", "-ec", f"ip address add {address}/24 dev {name}; ip link set {name} mtu {MTU} up"], check=True)
        threading.Thread(target=relay, args=(ends, gbits * 1e9 / 8, delay_ms / 1e3), daemon=True).start()
        self.agent = scratch / "agent"
        self.agent.write_text(f'#!/bin/sh\nshift\nexec {" ".join(self.inside(1))} sh -c "$*"\n')
        self.agent.chmod(0o700)

    def inside(self, index: int) -> list[str]:
        return ["nsenter", "--target", str(self.holders[index].pid), "--net", "--uts"]

    def mpirun(self) -> list[str]:
        options = f"--allow-run-as-root --bind-to none -n 2 --host {','.join(ADDRESSES)} --mca pml ob1 --mca plm_rsh_agent"
        return [*self.inside(0), "mpirun", *options.split(), str(self.agent)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stagecoach", type=Path)
    parser.add_argument("--gbits", type=float, default=1)
    parser.add_argument("--delay-ms", type=float, default=1)
    a = parser.parse_args()
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    os.environ.pop("OPENBLAS_CORETYPE", None)
    command, steps = str(a.stagecoach.resolve()), 12
    with tempfile.TemporaryDirectory() as scratch:
        hosts, report, data = Hosts(Path(scratch), a.gbits, a.delay_ms), Path(scratch, "report.json"), Path(scratch, "text.txt")
        data.write_text(100 * TEXT.read_text())

        def train(launcher: list[str], options: list[str]) -> tuple[float, dict[str, Any]]:
            words = [*launcher, "env", "OMP_PROC_BIND=false", command, "train", "--no-save", *options, "--data", str(data), "--steps", str(steps), "--report", str(report)]
            subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
            result = json.loads(report.read_text())
            return statistics.median(step["seconds"] for step in result["steps"][1:]), result

        def plan(options: list[str], *more: object) -> dict[str, Any]:
            return json.loads(subprocess.run([command, "plan", *options, *map(str, more), "--json"], check=True, stdout=subprocess.PIPE).stdout)

        print("| job | measured step | planned / measured | the sum alone, of a step | hidden of the sum |\n|---|---|---|---|---|")
        for name, case in CASES.items():
            options = [*case.split(), "--threads", "1", "--ranks", "2"]
            # A core's rate is taken from the same job over shared memory, so that only the network's part is predicted.
            local, _ = train(["mpirun", "--allow-run-as-root", "--bind-to", "none", "-n", "2"], options[:-2])
            gflops = plan(options, "--core-gflops", 100, "--network-gbits", 40)["step_seconds"] * 100 / local
            planned = plan(options, "--core-gflops", gflops, "--network-gbits", a.gbits, "--network-latency", a.delay_ms)
            step, result = train(hosts.mpirun(), options[:-2])
            row = f"| {name} | {step:.2f} s | {planned['step_seconds'] / step:.2f} |"
            if result["replicas"] > 1:
                wire = result["parameters"] * 4 / 2 / (a.gbits * 1e9 / 8)
                # The rank that waits less is the slower one, which waits only for the link.
                exposed = min(rank["sum_wait_seconds"] for rank in result["per_rank"]) / steps
                row += f" {wire / step:.0%} | {1 - exposed / wire:.0%} |"
            print(row, flush=True)


if __name__ == "__main__":
    main()
