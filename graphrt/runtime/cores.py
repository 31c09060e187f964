"""How many cores, and how much more memory, this process can really use."""

import math
import os
from pathlib import Path


def available_cores(root: Path = Path("/")) -> int:
    """Those it may run on, unless a container's quota allows fewer. Spinning threads beyond that would be throttled."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min([cores, *map(math.floor, _quotas(root))]))


def available_bytes(root: Path = Path("/")) -> int | None:
    """What is free on the machine and under a container's limit. None where the system does not say."""
    free = [1024 * kilobytes for kilobytes in _numbers(root / "proc/meminfo", "MemAvailable:")]
    for folder in _control_groups(root, "memory"):
        limit = (_read(folder / "memory.max") or _read(folder / "memory.limit_in_bytes")).strip()
        if limit.isdigit():
            # Cached files do not count, as they give way. The names are those of versions 2 and 1.
            free.append(int(limit) - sum(_numbers(folder / "memory.stat", "anon", "total_rss")))
    return min(free, default=None)


def _numbers(path: Path, *names: str) -> list[int]:
    """From the lines that start with one of the names."""
    rows = (line.split() for line in _read(path).splitlines())
    return [int(row[1]) for row in rows if len(row) > 1 and row[0] in names]


def _quotas(root: Path) -> list[float]:
    """In cores, of this process's control group and each one above it."""
    quotas = []
    for folder in _control_groups(root, "cpu"):
        words = _read(folder / "cpu.max").split()  # Version 2 has both numbers in one file.
        if not words:
            words = _read(folder / "cpu.cfs_quota_us").split() + _read(folder / "cpu.cfs_period_us").split()
        if len(words) == 2 and all(word.isdigit() and int(word) > 0 for word in words):
            quota, period = map(int, words)
            quotas.append(quota / period)
    return quotas


def _control_groups(root: Path, controller: str) -> set[Path]:
    mount = root / "sys/fs/cgroup"
    folders = {mount, mount / controller}
    for line in _read(root / "proc/self/cgroup").splitlines():
        # A line is `id:controllers:path`, with no controllers in version 2.
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and controller not in controllers.split(","):
            continue
        base = mount / controller if controllers else mount
        path = Path(group.lstrip("/"))
        folders |= {base / level for level in (path, *path.parents)}
    return folders


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
