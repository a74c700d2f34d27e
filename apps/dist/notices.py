"""The licences of what the archive and the wheel contain."""
import json
import shutil
import subprocess
from pathlib import Path

# These are compiled into the command, and leave no file of their own.
HEADERS_ONLY = {"libboost-headers", "nlohmann_json"}
DEBIAN_PACKAGES = ("libcsv3", "libprotozero-dev")
# The packages of GCC's libraries have only the exception's text, and not where the others have theirs.
GCC_LICENCE = "GPL-3.0-only WITH GCC-exception-3.1"


def write_notices(env: Path, files: set[Path], out: Path) -> None:
    """A folder for each package that one of `files` belongs to, and a list of them."""
    # A link and its target may belong to different packages.
    files = files | {path.resolve() for path in files}
    rows: list[str] = []
    for record in sorted((env / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        if files.isdisjoint(env / name for name in package["files"]) and package["name"] not in HEADERS_ONLY:
            continue
        info = Path(package["extracted_package_dir"]) / "info"
        if package["license"] == GCC_LICENCE:
            (out / package["name"]).mkdir(parents=True)
            for text in (Path("/usr/share/common-licenses/GPL-3"), env / "share/licenses/gcc-libs/RUNTIME.LIBRARY.EXCEPTION"):
                shutil.copy(text, out / package["name"])
        else:
            shutil.copytree(info / "licenses", out / package["name"])
        home = json.loads((info / "about.json").read_text()).get("home", "")
        rows.append(f"| {package['name']} | conda-forge's {package['version']}, {package['build']} | {package['license']} | {home} |")
    for name in DEBIAN_PACKAGES:
        (out / name).mkdir()
        shutil.copy(f"/usr/share/doc/{name}/copyright", out / name)
        row = "| ${Package} | Debian's ${Version} | in its folder | ${Homepage} |"
        rows.append(subprocess.run(["dpkg-query", "-W", "-f", row, name], check=True, stdout=subprocess.PIPE, text=True).stdout)
    heading = "# The libraries inside\n\nEach folder here has one package's licence and notices.\n\n| package | build | licence | source |\n|---|---|---|---|\n"
    (out / "README.md").write_text(heading + "\n".join(rows) + "\n")
