"""Installs graphrt from a wheel, or from this repository's git URL, and runs the README's job outside the checkout."""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[1]


def _wheel(folder: Path) -> Path:
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, _ROOT], check=True)
    (wheel,) = folder.glob("*.whl")
    tracked = subprocess.check_output(
        ["git", "ls-files", "graphrt", "backends", "models"], cwd=_ROOT, text=True
    ).split()
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name}
    if lacking := {re.sub("^(backends|models)/", "", name) for name in tracked} - packed:
        sys.exit(f"the wheel lacks {sorted(lacking)}")
    return wheel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=["wheel", "git"])
    source, readme = parser.parse_args().source, (_ROOT / "README.md").read_text()
    job = shlex.split(re.search(r"\.venv/bin/graphrt (run .*)", readme)[1])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        venv.create(folder / "venv", with_pip=True)
        target = _wheel(folder) if source == "wheel" else f"git+{_ROOT.as_uri()}"
        subprocess.run([folder / "venv/bin/pip", "install", "-q", target], check=True)
        printed = subprocess.check_output(
            [folder / "venv/bin/graphrt", *job], cwd=folder, text=True, env=os.environ | {"PYTHONPATH": ""}
        )
        if printed.count("qr_code") != 3 or not (folder / "drawn/qr_scene.png").is_file():
            sys.exit(f"the README's job gave:\n{printed}")
    print(f"The README's job runs from the {source} install.")


if __name__ == "__main__":
    main()
