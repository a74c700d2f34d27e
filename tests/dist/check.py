#!/usr/bin/env python3
"""Uses the archive and the wheel as a user who is not root, with no environment, on a system that has only glibc 2.28.

Run it with the Python of the environment that built them. It downloads MODEL.
"""
import argparse
import json
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pyarrow
import pyarrow.parquet

ENV = Path(sys.prefix)
GLIBC = ENV / "x86_64-conda-linux-gnu/sysroot"
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ORACLE = Path(__file__).resolve().parent.parent / "fixtures/oracle"
# This machine's certificates go where Rocky Linux has its own.
CERTIFICATES = "/etc/pki/tls/certs/ca-bundle.crt"
NETWORK = {name: name for name in ("/etc/resolv.conf", "/etc/hosts")} | {"/etc/ssl/certs/ca-certificates.crt": CERTIFICATES}
# What a cluster's module for its own Open MPI may set.
SITE_MODULE = {"OPAL_PREFIX": "/opt/openmpi", "OMPI_MCA_pml": "ucx", "OMPI_MCA_osc": "ucx", "OMPI_MCA_btl": "openib,self"}


def run_bare(home: Path, *words: str | Path, mounts: dict[str, str] | None = None) -> str:
    """`home` is the user's folder, whose name has a space."""
    system = {str(GLIBC / "lib64"): "/lib64", str(GLIBC / "usr/lib64/gconv"): "/usr/lib64/gconv", str(ORACLE): "/oracle", **(mounts or {})}
    sandbox = ["--unshare-user", "--uid", "1234", "--gid", "1234", "--clearenv", "--die-with-parent"]
    sandbox += ["--bind", "/proc", "/proc", "--ro-bind", "/sys", "/sys", "--dev", "/dev", "--tmpfs", "/tmp"]
    sandbox += ["--bind", str(home), "/home/a user", "--chdir", "/home/a user"]
    sandbox += [word for source, place in system.items() for word in ("--ro-bind", source, place)]
    done = subprocess.run([ENV / "bin/bwrap", *sandbox, *words], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, f"{words} ended with {done.returncode}:\n{done.stdout}{done.stderr}"
    assert not re.search("mca_|-{20}", done.stderr), f"Open MPI complains:\n{done.stderr}"
    return done.stdout


def check_command(home: Path, command: str) -> None:
    def report_of(*words: str, mounts: dict[str, str] | None = None) -> dict[str, list[dict[str, float]]]:
        run_bare(home, command, "train", *words, "--ranks", "2", "--report", "report.json", mounts=mounts)
        report = json.loads((home / "report.json").read_text())
        assert len(report["per_rank"]) == 2
        return report

    options = "--steps 3 --batch-size 7 --seq-len 19 --lr 1e-3 --lr-schedule constant --shuffle off --precision f32 --no-save"
    steps = report_of("--model", "/oracle/llama/model", "--data", "/oracle/text.txt", *options.split())["steps"]
    for ours, theirs in zip(steps, json.loads((ORACLE / "llama/steps.json").read_text()), strict=True):
        assert abs(ours["loss"] - theirs["loss"]) < 1e-4, (ours, theirs)

    rows = [{"text": f"I saw {count} {word}.", "label": label} for count in range(2, 42) for word, label in (("cats", "animal"), ("oaks", "plant"))]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), home / "rows.parquet")
    report_of("--model", MODEL, "--data", "rows.parquet", "--steps", "20", "--out", "run", mounts=NETWORK)
    scores = json.loads(run_bare(home, command, "eval", "--model", "run/model", "--data", "rows.parquet", "--json"))
    assert scores["accuracy"] == 1, scores
    for encoding in ("utf8", "cp1252"):
        (home / "new.csv").write_text("text\nI saw 5 café cats.\n", encoding)
        answer = run_bare(home, command, "generate", "--model", "run/model", "--data", "new.csv", "--encoding", encoding)
        assert "café" in answer and "animal" in answer, answer
    print(f"{command} works")


def check_archive(archive: Path, home: Path) -> None:
    with tarfile.open(archive) as files:
        files.extractall(home, filter="data")
    (tree,) = home.iterdir()
    notices = {folder.name for folder in (tree / "share/doc/stagecoach/notices").iterdir()}
    assert notices >= {"openmpi", "libarrow", "openssl", "libgomp", "libcsv3"}, notices
    assert not [path for path in tree.rglob("*") if path.is_file() and bytes(ENV) in path.read_bytes()]
    check_command(home, f"{tree.name}/bin/stagecoach")
    check_other_host(tree, home)


def check_other_host(tree: Path, home: Path) -> None:
    """In place of ssh, a script runs the command here, with none of mpirun's environment."""
    agent = home / "agent"
    agent.write_text('#!/bin/sh\nshift\n[ -z "$LD_LIBRARY_PATH" ] && exec env -i PATH=/usr/bin:/bin sh -c "$*"\n')
    agent.chmod(0o755)
    variables = {"PATH": "/usr/bin:/bin", **SITE_MODULE}

    def output_of(*words: str | Path) -> str:
        mpirun = [tree / "bin/stagecoach-mpirun", "--allow-run-as-root", "--mca", "plm_rsh_agent", agent, "-H", "localhost,127.0.0.2"]
        return subprocess.run([*mpirun, *words], check=True, stdout=subprocess.PIPE, text=True, timeout=60, env=variables).stdout

    assert "LD_LIBRARY_PATH" not in output_of("env")
    assert "perplexity" in output_of("stagecoach", "eval", "--model", ORACLE / "llama/model", "--data", ORACLE / "text.txt")


def check_wheel(wheel: Path, home: Path) -> None:
    """The installers need Python, but what they install does not."""
    mounts = {str(ENV): "/python", str(wheel.parent): "/dist"}
    run_bare(home, "/python/bin/python", "-m", "pip", "install", "--no-index", "--prefix", "by-pip", f"/dist/{wheel.name}", mounts=mounts)
    check_command(home, "by-pip/bin/stagecoach")
    subprocess.run(
        [ENV / "bin/uv", "tool", "install", "--quiet", "--no-cache", "--python", sys.executable, wheel],
        check=True,
        env={"HOME": str(home), "PATH": f"{home}/.local/bin"},
    )
    words = ["--model", "gpt-tiny", "--data", ORACLE / "text.txt", "--seq-len", "16", "--steps", "1", "--ranks", "2", "--no-save"]
    subprocess.run(["stagecoach", "train", *words], check=True, stdout=subprocess.DEVNULL, env={"PATH": f"{home}/.local/bin", **SITE_MODULE})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dist", type=Path)
    dist = parser.parse_args().dist.resolve()
    for check, pattern in ((check_archive, "*.tar.gz"), (check_wheel, "*.whl")):
        with tempfile.TemporaryDirectory() as home:
            check(max(dist.glob(pattern), key=lambda path: path.stat().st_mtime), Path(home))


if __name__ == "__main__":
    main()
