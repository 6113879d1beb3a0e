"""How much of this machine one process may use."""

import math
import os
from pathlib import Path


def default_thread_count() -> int:
    """The CPUs that affinity and cgroups allow, shared among the ranks on this host."""
    machine = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else machine
    quota = cgroup_cpus(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    return max(1, math.floor(min(allowed, quota) / _local_ranks()))


def _local_ranks() -> int:
    for name in ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_NTASKS_PER_NODE"):
        if (text := os.environ.get(name, "")).isdecimal():
            # Slurm already gives each task CPUs of its own when it is told how many.
            pinned = name.startswith("SLURM") and "SLURM_CPUS_PER_TASK" in os.environ
            return 1 if pinned else max(1, int(text))
    return 1


def cgroup_cpus(membership: Path, root: Path) -> float:
    """The tightest CPU quota of this process's cgroups and their parents, in version 1 or 2."""
    quotas = [math.inf]
    for line in _text(membership).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        relative = Path(group.lstrip("/"))
        for folder in (root / controllers / path for path in (relative, *relative.parents)):
            names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            words = " ".join(_text(folder / name) for name in names).split()
            if len(words) == 2 and all(word.isdecimal() for word in words):
                quotas.append(int(words[0]) / int(words[1]))
    return min(quotas)


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
