"""Installs graphrt into a new venv, and runs the README's job there, outside the checkout.

With --extras, each extra is then checked alone. Its job must fail and name an install command. That command is run as
it was printed, after which the job must give the right result.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from extra_jobs import CODES, JOBS, Installation, JobError, expect
from public_api import extras

_ROOT = Path(__file__).resolve().parents[1]


def _wheel(folder: Path) -> Path:
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, _ROOT], check=True)
    (wheel,) = folder.glob("*.whl")
    listing = subprocess.check_output(["git", "ls-files", "graphrt", "backends", "models"], cwd=_ROOT, text=True)
    tracked = {re.sub("^(backends|models)/", "", name) for name in listing.split()}
    if lacking := tracked - set(zipfile.ZipFile(wheel).namelist()):
        sys.exit(f"the wheel lacks {sorted(lacking)}")
    return wheel


def _project() -> dict[str, Any]:
    return tomllib.loads((_ROOT / "pyproject.toml").read_text())["project"]


def _dependencies() -> list[Requirement]:
    """With those of the extras."""
    project = _project()
    lines = list(project["dependencies"])
    for extra in extras():
        lines += project["optional-dependencies"][extra]
    return [Requirement(line) for line in lines]


def _lowest_versions() -> str:
    """A constraints file that holds each dependency at its lower bound."""
    pins = []
    for requirement in _dependencies():
        bounds = [clause.version for clause in requirement.specifier if clause.operator in (">=", "~=", "==")]
        if not bounds:
            sys.exit(f"pyproject.toml gives {requirement.name} no lower bound")
        pins.append(f"{requirement.name}=={bounds[0]}\n")
    return "".join(pins)


def _versions(installation: Installation, requirements: list[str]) -> str:
    """Those that are installed."""
    wanted = {canonicalize_name(Requirement(line).name) for line in requirements}
    pins = installation.run(installation.python, "-m", "pip", "list", "--format=freeze").stdout.split()
    return ", ".join(pin for pin in pins if canonicalize_name(pin.partition("==")[0]) in wanted)


def _install(python: str, source: str, folder: Path, pip_options: list[str]) -> Installation:
    subprocess.run([python, "-m", "venv", folder / "venv"], check=True)
    if source == "wheel":
        what = [_wheel(folder)]
    elif source == "git":
        what = [f"git+{_ROOT.as_uri()}"]
    else:
        what = ["--editable", _ROOT]
    bare = Installation(folder / "venv/bin/python", folder)
    bare.run(bare.python, "-m", "pip", "install", *what, *pip_options)
    return bare


def _check_readme_job(bare: Installation, has_numba: bool) -> None:
    command = re.search(r"\.venv/bin/graphrt (run .*)", (_ROOT / "README.md").read_text())
    if command is None:
        sys.exit("the README has no job")
    job = bare.run(bare.python.with_name("graphrt"), *shlex.split(command[1]))
    expect(re.findall("qr_code", job.stdout), CODES)
    expect([path.name for path in bare.folder.glob("drawn/*")], ["qr_scene.png"])
    # The right boxes alone would not show that the kernels compile, as NumPy takes over when they do not.
    expect(re.findall("Running on NumPy", job.stderr), [] if has_numba else ["Running on NumPy"])


def _layer_over(bare: Installation, folder: Path) -> Installation:
    """A venv that sees the bare one's packages, and keeps to itself what is installed in it."""
    bare.run(bare.python, "-m", "venv", "--without-pip", folder / "venv")
    (below,) = bare.folder.glob("venv/lib/*/site-packages")
    (own,) = folder.glob("venv/lib/*/site-packages")
    (own / "bare.pth").write_text(f"import site; site.addsitedir({str(below)!r})\n")
    return Installation(folder / "venv/bin/python", folder)


def _install_command(extra: str, installation: Installation) -> list[str]:
    """The one that the extra's job names as it fails."""
    try:
        JOBS[extra](installation)
    except JobError as error:
        if command := re.search(rf"install it with: (.*graphrt\[{extra}\].*)", str(error)):
            return shlex.split(command[1])
        raise
    raise JobError("its job ran without it")


def _check_extra(extra: str, bare: Installation, pip_options: list[str]) -> bool:
    installation = _layer_over(bare, bare.folder / extra)
    try:
        installation.run(*_install_command(extra, installation), *pip_options)
        JOBS[extra](installation)
    except JobError as error:
        print(f"The extra {extra} fails: {error}", file=sys.stderr)
        return False
    print(f"The extra {extra} works, with {_versions(installation, _project()['optional-dependencies'][extra])}.")
    return True


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=["wheel", "git", "clone"], help="git is this repository's last commit")
    parser.add_argument("--extras", nargs="*", choices=extras(), help="check these extras too; by default all")
    parser.add_argument("--lowest", action="store_true", help="install the lowest versions that pyproject.toml allows")
    parser.add_argument("--python", default=sys.executable, metavar="PATH", help="the Python to install into")
    parser.add_argument("--without-numba", action="store_true", help="as on a machine for which Numba has no wheel")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="check this many extras at once")
    options = parser.parse_args()
    options.extras = [] if options.extras is None else options.extras or extras()
    return options


def _check(options: argparse.Namespace, folder: Path) -> None:
    pip_options = ["--quiet"]
    if options.lowest:
        (folder / "lowest.txt").write_text(_lowest_versions())
        pip_options += ["--constraint", str(folder / "lowest.txt")]
        os.environ["GRAPHRT_CACHE"] = str(folder / "cache")  # So that these versions compile the kernels.
    bare = _install(options.python, options.source, folder, pip_options)
    if options.without_numba:
        bare.run(bare.python, "-m", "pip", "uninstall", "--yes", "numba", "llvmlite")
    _check_readme_job(bare, has_numba=not options.without_numba)
    python = bare.run(bare.python, "--version").stdout.strip()
    versions = _versions(bare, _project()["dependencies"])
    print(f"The README's job runs from the {options.source} install, with {python}, {versions}.")

    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = list(pool.map(lambda extra: _check_extra(extra, bare, pip_options), options.extras))
    if not all(outcomes):
        sys.exit(1)


def main() -> None:
    options = _parse_options()
    with tempfile.TemporaryDirectory() as folder:
        try:
            _check(options, Path(folder))
        except JobError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
