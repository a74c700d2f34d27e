#!/usr/bin/env python3
"""Builds Stagecoach in the conda environment that runs this, and packs it as an archive and a wheel.

Both hold one tree, which works under any prefix:

    bin/stagecoach, bin/stagecoach-mpirun
    lib/stagecoach/     the libraries and Open MPI, laid out as in the environment, so that they find each other
    share/              the manual, and the libraries' notices in doc/stagecoach/notices
"""
import argparse
import re
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Iterable
from pathlib import Path

from notices import write_notices

HERE = Path(__file__).resolve().parent
ENV = Path(sys.prefix).resolve()
TOOLS = ENV / "bin/x86_64-conda-linux-gnu-"
GLIBC = (2, 28)
GLIBC_FILES = re.compile(r"(ld-linux-x86-64|lib(c|m|dl|rt|pthread|util|resolv))\.so\.\d")
# Open MPI's plugins for libraries that are not bundled, and for OpenSHMEM.
UNUSED_PLUGINS = re.compile(r"ucx|openib|cuda|gpusm|flux|dbg_msgq|mca_(atomic|memheap|scoll|spml|sshmem)_")
# conda-forge lacks these two, so they are Debian's. libcsv needs nothing of a newer glibc.
FROM_DEBIAN = {
    "include/csv.h": "/usr/include/csv.h",
    "include/protozero": "/usr/include/protozero",
    "lib/libcsv.so": "/usr/lib/x86_64-linux-gnu/libcsv.so.3",
    "lib/libcsv.so.3": "/usr/lib/x86_64-linux-gnu/libcsv.so.3",
}


def run(*words: str | Path) -> None:
    subprocess.run(words, check=True)


def output_of(*words: str | Path) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def build(folder: Path, tree: Path, jobs: int, flags: list[str]) -> None:
    for link, target in FROM_DEBIAN.items():
        (ENV / link).unlink(missing_ok=True)
        (ENV / link).symlink_to(target)
    # It would replace glibc's iconv with GNU's, which lacks names such as utf8.
    (ENV / "include/iconv.h").unlink(missing_ok=True)
    cmake, source = ENV / "bin/cmake", HERE.parent.parent
    settings = {
        "CMAKE_MAKE_PROGRAM": ENV / "bin/ninja",
        "CMAKE_C_COMPILER": f"{TOOLS}gcc",
        "CMAKE_CXX_COMPILER": f"{TOOLS}g++",
        "CMAKE_CXX_FLAGS": f"-ffile-prefix-map={source}=.",
        "CMAKE_EXE_LINKER_FLAGS": f"-Wl,--as-needed,-z,relro,-z,now,-rpath-link,{ENV}/lib",
        "CMAKE_PREFIX_PATH": ENV,
        "CMAKE_IGNORE_PREFIX_PATH": "/usr;/usr/local",
        "MPI_CXX_COMPILER": ENV / "bin/mpicxx",
        "BUILD_TESTING": "OFF",
        "STAGECOACH_PARQUET": "ON",
        "STAGECOACH_BUNDLED": "ON",
    }
    run(cmake, "-S", source, "-B", folder, "-G", "Ninja", *(f"-D{name}={value}" for name, value in settings.items()), *flags)
    run(cmake, "--build", folder, "-j", str(jobs))
    output_of(cmake, "--install", folder, "--prefix", tree)
    # The C++ library is of use only with the compiler and the libraries that it was built with.
    for part in tree.iterdir():
        if part.name not in ("bin", "share"):
            shutil.rmtree(part)


def needed_by(program: Path) -> list[str]:
    return [name for name in output_of(ENV / "bin/patchelf", "--print-needed", program).split() if not GLIBC_FILES.fullmatch(name)]


def libraries_of(programs: Iterable[Path]) -> set[Path]:
    found: set[Path] = set()
    waiting = list(programs)
    while waiting:
        new = {ENV / "lib" / name for name in needed_by(waiting.pop())} - found
        found |= new
        waiting += new
    return found


def copy_program(source: Path, target: Path) -> None:
    """Without the environment's path, where another user of the machine that runs it could put a plugin or a setting."""
    prefix = bytes(ENV)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(source.read_bytes().replace(prefix, b"/nonexistent".ljust(len(prefix), b"/")))
    target.chmod(0o755)
    run(f"{TOOLS}strip", "--strip-unneeded", target)
    needs = output_of(f"{TOOLS}readelf", "--version-info", target)
    newest = max(((int(major), int(minor)) for major, minor in re.findall(r"GLIBC_(\d+)\.(\d+)", needs)), default=GLIBC)
    if newest > GLIBC:
        sys.exit(f"{source} needs glibc {newest[0]}.{newest[1]}")


def bundle(tree: Path) -> None:
    command, folder = tree / "bin/stagecoach", tree / "lib/stagecoach"
    plugins = [path for kind in ("openmpi", "pmix") for path in (ENV / "lib" / kind).glob("*.so") if not UNUSED_PLUGINS.search(path.name)]
    programs = {ENV / "bin/orterun", ENV / "bin/orted", *plugins}
    programs |= libraries_of([command, *programs])
    texts = {*ENV.glob("share/*/help-*.txt"), ENV / "etc/openmpi-mca-params.conf", ENV / "ssl/cacert.pem"}
    for path in programs:
        copy_program(path, folder / path.relative_to(ENV))
    for path in texts:
        (folder / path.relative_to(ENV)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / path.relative_to(ENV))
    copy_program(command, command)
    # An RPATH, unlike a RUNPATH, wins over the LD_LIBRARY_PATH of a site's modules.
    run(ENV / "bin/patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib/stagecoach/lib", command)
    shutil.copy(HERE / "stagecoach-mpirun", tree / "bin")
    for script in ("start-orted", "settings.sh"):
        shutil.copy(HERE / script, folder / "bin")
    write_notices(ENV, programs | texts, tree / "share/doc/stagecoach/notices")


def pack_archive(tree: Path, version: str, out: Path) -> None:
    name = f"stagecoach-{version}-linux-x86_64"

    def of_nobody(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        return entry.replace(uid=0, gid=0, uname="", gname="", mode=0o755 if entry.mode & 0o100 else 0o644, deep=False)

    with tarfile.open(out / f"{name}.tar.gz", "w:gz", compresslevel=6) as archive:
        archive.add(tree, name, filter=of_nobody)


def pack_wheel(tree: Path, version: str, work: Path, out: Path) -> None:
    """An installer puts `data` under its prefix, and `scripts` in that prefix's bin."""
    data, info = work / f"stagecoach-{version}.data", work / f"stagecoach-{version}.dist-info"
    shutil.copytree(tree, data / "data")
    (data / "data/bin").rename(data / "scripts")
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: stagecoach\nVersion: {version}\nSummary: Trains transformer models on CPUs\n")
    (info / "WHEEL").write_text(f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-manylinux_{GLIBC[0]}_{GLIBC[1]}_x86_64\n")
    run(sys.executable, "-m", "wheel", "pack", "--dest-dir", out, work)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path, help="a folder to build in")
    parser.add_argument("out", type=Path, help="the folder for the archive and the wheel")
    parser.add_argument("--jobs", type=int, default=1)
    a, cmake_flags = parser.parse_known_args()
    tree, wheel = a.work.resolve() / "tree", a.work.resolve() / "wheel"
    for stale in (tree, wheel):
        shutil.rmtree(stale, ignore_errors=True)
    build(a.work / "cmake", tree, a.jobs, cmake_flags)
    bundle(tree)
    version = output_of(tree / "bin/stagecoach", "--version").split()[1]
    a.out.mkdir(parents=True, exist_ok=True)
    pack_archive(tree, version, a.out)
    pack_wheel(tree, version, wheel, a.out)


if __name__ == "__main__":
    main()
