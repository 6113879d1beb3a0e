"""How much of this machine one process may use."""

import math
import os
import sys
from pathlib import Path

from ofpipe._base import checks

_MOST_THREADS = 1024


def thread_count(num_threads: int | None) -> int:
    """A user's `num_threads`, checked, or else the default."""
    if num_threads is None:
        return min(default_thread_count(), _MOST_THREADS)
    return checks.integer("num_threads", num_threads, 1, _MOST_THREADS)


def default_thread_count() -> int:
    """The CPUs that affinity and cgroups allow, shared among the ranks on this host."""
    machine = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else machine
    quota = cgroup_cpus(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    ranks, are_pinned = _local_ranks()
    shared = machine if are_pinned else allowed
    return max(1, math.floor(min(allowed, min(shared, quota) / ranks)))


def _local_ranks() -> tuple[int, bool]:
    """How many, and whether their launcher may have given each CPUs of its own."""
    for name in ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_NTASKS_PER_NODE"):
        if (text := os.environ.get(name, "")).isdecimal() and int(text) > 0:
            return int(text), name != "LOCAL_WORLD_SIZE"
    # Lightning's launcher and mp.spawn do not say; they start a rank per GPU.
    torch = sys.modules.get("torch")
    if torch and torch.distributed.is_available() and torch.distributed.is_initialized():
        world_size = torch.distributed.get_world_size()
    else:
        world_size = int(text) if (text := os.environ.get("WORLD_SIZE", "")).isdecimal() else 1
    gpus = torch.cuda.device_count() if torch and world_size > 1 else 0
    return max(1, min(world_size, gpus or world_size)), False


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
