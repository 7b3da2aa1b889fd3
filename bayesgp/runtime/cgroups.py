"""The limits that Linux's control groups put on this process, as in a container or a batch job.

Versions 1 and 2 keep the same facts in files with different names, and a machine may use both.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PROCESS = Path("/proc/self")

_MEMORY_FILES = (
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),  # Past this one, a process all but stops.
)
_CORE_FILES = (("cpu.cfs_quota_us", "cpu.cfs_period_us"), ("cpu.max",))


def memory_left() -> float:
    """Return the bytes left under the tightest limit, or infinity."""
    left = math.inf
    for folder in _folders("memory"):
        for limit, usage, prefix in _MEMORY_FILES:
            with suppress(OSError, ValueError):  # The other version's file, or "max".
                most, used = map(int, _words(folder, limit, usage))
                words = _words(folder, "memory.stat")
                counts = dict(zip(words[::2], map(int, words[1::2]), strict=True))
                # Cached files count as used, but are dropped when the room is needed.
                cached = sum(counts.get(f"{prefix}{k}_file", 0) for k in ("active", "inactive"))
                left = min(left, most - used + cached)
    return left


def core_quota() -> float:
    """Return how many cores' worth of time the tightest limit allows, or infinity."""
    cores = math.inf
    for folder in _folders("cpu"):
        for names in _CORE_FILES:
            with suppress(OSError, ValueError):
                quota, period = map(int, _words(folder, *names))
                if quota > 0:
                    cores = min(cores, quota / period)
    return cores


def _words(folder: Path, *names: str) -> list[str]:
    return [word for name in names for word in (folder / name).read_text("ascii").split()]


def _folders(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's group and of those above it, whose limits also hold."""
    try:
        memberships, mounts = (
            (PROCESS / name).read_text("utf-8", "surrogateescape").splitlines()
            for name in ("cgroup", "mountinfo")
        )
    except OSError:
        return
    groups = {}
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        if not controllers or controller in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = Path(path)
    for mount in mounts:
        _, _, _, root, point, *_, kind, _, options = mount.split(" ")
        if kind in groups and (kind == "cgroup2" or controller in options.split(",")):
            # A container often has its own group mounted, and not the whole tree.
            below = groups[kind].relative_to(root) if groups[kind].is_relative_to(root) else Path()
            yield from (point / folder for folder in (below, *below.parents))
