"""How many cores this process should keep busy."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
_RANKS_ON_MACHINE = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE")


def usable_cores() -> int:
    """This rank's part of the cores that the scheduler and the cgroup allow."""
    own = _allowed_cores(0)
    # A launcher may have bound each rank to its part already, so what the ranks share is what the launcher has.
    shared = min([max(own, _allowed_cores(os.getppid())), *_quotas()])
    return max(min(own, math.ceil(shared / ranks_on_machine())), 1)


def ranks_on_machine() -> int:
    for name in _RANKS_ON_MACHINE:
        # SLURM writes a number for each node, as in "4(x2),3", and the first is the largest.
        if (count := os.environ.get(name, "").split(",")[0].split("(")[0]).isdecimal():
            return max(int(count), 1)
    return 1


def _allowed_cores(pid: int) -> int:
    try:
        return len(os.sched_getaffinity(pid))
    except (AttributeError, OSError):
        return os.cpu_count() or 1


def _quotas() -> Iterator[float]:
    """The cores' worth of CPU time that this process's cgroup allows, and each cgroup above it."""
    try:
        memberships = [line.split(":", 2) for line in _MEMBERSHIP.read_text().splitlines()]
    except OSError:
        return
    for _, controllers, path in memberships:
        is_version_1 = "cpu" in controllers.split(",")
        if is_version_1 or not controllers:
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if is_version_1 else ("cpu.max",)
            group = Path(path.lstrip("/"))
            for folder in (_CGROUPS / ("cpu" * is_version_1) / each for each in (group, *group.parents)):
                # No limit is written as "max" or -1, and a container does not see the folders above its own.
                with contextlib.suppress(OSError, ValueError):
                    quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                    if quota > 0:
                        yield quota / period
