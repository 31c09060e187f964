"""How many cores this process can really use."""

import math
import os
from pathlib import Path


def available_cores(root: Path = Path("/")) -> int:
    """Those it may run on, unless a container's quota allows fewer. Spinning threads beyond that would be throttled."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min([cores, *map(math.floor, _quotas(root))]))


def _quotas(root: Path) -> list[float]:
    """Of this process's control group and each one above it, in both versions."""
    mount = root / "sys/fs/cgroup"
    folders = {mount, mount / "cpu"}
    for line in _read(root / "proc/self/cgroup").splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):
            path = Path(group.lstrip("/"))
            folders |= {mount / ("cpu" if controllers else "") / level for level in (path, *path.parents)}
    quotas = []
    for folder in folders:
        words = (
            _read(folder / "cpu.max") or _read(folder / "cpu.cfs_quota_us") + " " + _read(folder / "cpu.cfs_period_us")
        ).split()
        if len(words) == 2 and all(word.isdigit() and int(word) for word in words):
            quotas.append(int(words[0]) / int(words[1]))
    return quotas


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
