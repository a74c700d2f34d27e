#!/usr/bin/env python3
"""Submits the script of `plan --slurm` to a Slurm of its own, on loopback in a new network namespace. Needs root.

The job must be signalled before its time limit, save, be queued again, and end with the hash of an unbroken run.
"""
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ORACLE = Path(__file__).resolve().parent.parent / "fixtures/oracle"
# Slurm looks at time limits every 30 seconds, so the run must outlast that.
RUN_SECONDS = 50

CONFIG = """ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={site}/munge.socket,cred_expire=5
StateSaveLocation={site}/state
SlurmdSpoolDir={site}/spool
SlurmctldPidFile={site}/slurmctld.pid
SlurmdPidFile={site}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=4096
PartitionName=cpu Nodes=localhost Default=YES State=UP
"""


def output_of(*words: object) -> str:
    return subprocess.run([str(word) for word in words], check=True, stdout=subprocess.PIPE, text=True).stdout


def wait_for(what: str, condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.5)


def start_slurm(site: Path, daemons: list[subprocess.Popen[bytes]]) -> None:
    def start(*words: str) -> None:
        daemons.append(subprocess.Popen(words, stdout=(site / f"{words[0]}.log").open("w"), stderr=subprocess.STDOUT))

    for folder in ("state", "spool"):
        (site / folder).mkdir()
    (site / "munge.key").touch(0o600)
    (site / "munge.key").write_bytes(secrets.token_bytes(128))
    (site / "slurm.conf").write_text(CONFIG.format(site=site))
    os.environ["SLURM_CONF"] = str(site / "slurm.conf")
    start("munged", "--foreground", "--force", *(f"--{name}={site}/munge.{name.removesuffix('-file')}" for name in ("socket", "key-file", "pid-file", "seed-file")))
    wait_for("munge", (site / "munge.socket").exists, 20)
    start("slurmctld", "-D")
    start("slurmd", "-D", "-N", "localhost")
    wait_for("an idle node", lambda: "idle\n" in output_of("sinfo", "--noheader", "--format=%t"), 60)


def check_job(site: Path) -> None:
    training = ["--model", "gpt-tiny", "--data", ORACLE / "text.txt", "--seq-len", 64, "--batch-size", 8]

    def unbroken(steps: int) -> dict[str, object]:
        output_of("stagecoach", "train", "--no-save", *training, "--steps", steps, "--report", "unbroken.json")
        return json.loads(Path("unbroken.json").read_text())

    steps = int(RUN_SECONDS * float(str(unbroken(20)["tokens_per_second"])) / (64 * 8))
    cluster = "--nodes 1 --cores-per-node 2 --memory-per-node 2GiB --replicas 1 --slurm --out run --report report.json".split()
    Path("job.sh").write_text(output_of("stagecoach", "plan", *training, "--steps", steps, *cluster))
    # With this limit, the script's own signal is due at once.
    job = output_of("sbatch", "--parsable", "--time=5", "--output=job.log", "job.sh").strip()
    wait_for("the end of the job", lambda: not output_of("squeue", "--noheader").strip(), 20 * RUN_SECONDS)

    log, state = Path("job.log").read_text(), output_of("scontrol", "show", "job", job)
    assert "Stopped by SIGUSR1" in log and "Resuming after step" in log, log
    assert "JobState=COMPLETED" in state and "Restarts=0" not in state, state
    assert (site / "run/status").read_text().strip() == "finished"
    assert json.loads(Path("report.json").read_text())["weights_hash"] == unbroken(steps)["weights_hash"]
    print(f"Signalled and queued again {log.count('Stopped by SIGUSR1')} times, {steps} steps gave the hash of an unbroken run.")


def check_srun_without_pmi() -> None:
    words = ["srun", "--ntasks=2", "stagecoach", "train", "--model", "gpt-tiny", "--data", str(ORACLE / "text.txt"), "--no-save"]
    outcome = subprocess.run(words, capture_output=True, text=True, check=False)
    assert outcome.returncode == 2 and "srun started 2 tasks" in outcome.stderr, outcome.stderr
    print("An srun without PMI was refused.")


def main() -> None:
    if sys.argv[-1] != "--inside":
        os.execvp("unshare", ["unshare", "--net", sys.executable, *sys.argv, "--inside"])
    os.environ["PATH"] = f"{Path(sys.argv[1]).resolve().parent}:{os.environ['PATH']}:/usr/sbin:/sbin"
    os.environ |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    output_of("ip", "link", "set", "lo", "up")
    # Slurm resolves no name on a host whose only address is 127.0.0.1.
    output_of("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
    # With two addresses there, Open MPI passes over the loopback unless it is named.
    os.environ["OMPI_MCA_oob_tcp_if_include"] = "lo"
    daemons: list[subprocess.Popen[bytes]] = []
    with tempfile.TemporaryDirectory() as scratch:
        site = Path(scratch)
        os.chdir(site)
        try:
            start_slurm(site, daemons)
            check_srun_without_pmi()
            check_job(site)
        except BaseException:
            for log in site.glob("*.log"):
                print(f"--- {log.name}\n{log.read_text()[-3000:]}", file=sys.stderr)
            subprocess.run(["scancel", "--partition=cpu"], check=False)
            raise
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait()


if __name__ == "__main__":
    main()
