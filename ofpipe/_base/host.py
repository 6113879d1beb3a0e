"""How much of this machine one process may use."""

import math
import os
import re
import sys
from pathlib import Path

from ofpipe._base import checks

_MOST_THREADS = 1024
_PROCESSES = Path("/proc")
_CGROUPS, _CGROUP_ROOT = _PROCESSES / "self/cgroup", Path("/sys/fs/cgroup")
# Each holds the number of ranks on this host.
_PINNING_LAUNCHERS = ("OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_NTASKS_PER_NODE")


def thread_count(num_threads: int | None) -> int:
    """A user's `num_threads`, checked, or else the default."""
    if num_threads is None:
        return min(default_thread_count(), _MOST_THREADS)
    return checks.integer("num_threads", num_threads, 1, _MOST_THREADS)


def default_thread_count() -> int:
    """The CPUs that affinity and cgroups allow, shared among the ranks on this host."""
    machine = os.cpu_count() or 1
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(machine))
    ranks, launcher = _local_ranks(), _launchers_cpus()
    # Ranks share the CPUs of their launcher. One that was pinned has its part of them already, and
    # srun and mpirun pin the processes that stand between them and the rank too.
    is_placed = ranks in map(_number_in, _PINNING_LAUNCHERS) or not allowed <= launcher
    shared = min(machine if is_placed else len(launcher), cgroup_cpus(_CGROUPS, _CGROUP_ROOT))
    return max(1, math.floor(min(len(allowed), shared / ranks)))


def _launchers_cpus() -> set[int]:
    """Where the system does not tell, this process's own."""
    mask = re.search(r"^Cpus_allowed:\s*(\S+)", _text(_PROCESSES / f"{os.getppid()}/status"), re.M)
    if not mask:
        return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
    bits = int(mask[1].replace(",", ""), 16)
    return {cpu for cpu in range(bits.bit_length()) if bits >> cpu & 1}


def _number_in(variable: str) -> int:
    """Its first number, as in Slurm's "8(x2)", or 0."""
    number = re.match("[0-9]+", os.environ.get(variable, ""))
    return int(number[0]) if number else 0


def _local_ranks() -> int:
    for variable in "LOCAL_WORLD_SIZE", *_PINNING_LAUNCHERS:
        if ranks := _number_in(variable):
            return ranks
    # Lightning's launcher and mp.spawn do not say; they start a rank per GPU.
    torch = sys.modules.get("torch")
    if torch and torch.distributed.is_available() and torch.distributed.is_initialized():
        world_size = torch.distributed.get_world_size()
    else:
        world_size = _number_in("WORLD_SIZE")
    gpus = torch.cuda.device_count() if torch and world_size > 1 else 0
    return max(1, min(world_size, gpus or world_size))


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
