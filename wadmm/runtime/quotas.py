"""The CPU time that Linux's control groups allow. Containers limit it while they show every core."""

import math
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Quota(NamedTuple):
    """The processes of one ``group`` share the time of this many ``cores``."""

    cores: float = math.inf
    group: int = 0


@cache
def cpu_quota(groups: Path = Path("/proc/self/cgroup"), mounts: Path = Path("/sys/fs/cgroup")) -> Quota:
    """The tightest quota of this process's group and of those above it, in either version of cgroups."""
    found = [Quota()]
    with suppress(OSError):
        for line in groups.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = Path(name.lstrip("/"))
                found += [_quota_of(mounts / controllers / each) for each in (own, *own.parents)]
    return min(found)


def _quota_of(folder: Path) -> Quota:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with suppress(OSError):
            allowed, period = " ".join((folder / name).read_text() for name in names).split()
            if allowed.isdigit():  # and not "max" or -1
                return Quota(int(allowed) / int(period), folder.stat().st_ino)
    return Quota()
