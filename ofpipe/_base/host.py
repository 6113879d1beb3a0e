"""Works out how many of this machine's CPUs one process may use."""

import math
import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from ofpipe._base import checks

_MOST_THREADS = 1024
_PROCESSES = Path("/proc")
_CGROUPS, _CGROUP_ROOT = _PROCESSES / "self/cgroup", Path("/sys/fs/cgroup")


class _LaunchedTasks(NamedTuple):
    """Counts the processes that srun or mpirun has started. Each is a rank, or starts several."""

    here: int
    in_all: int
    cpus: float = math.inf  # that those on this host have together


def thread_count(num_threads: int | None) -> int:
    """Returns the user's `num_threads` once it is checked, or else the default."""
    if num_threads is None:
        return min(default_thread_count(), _MOST_THREADS)
    return checks.integer("num_threads", num_threads, 1, _MOST_THREADS)


def default_thread_count() -> int:
    """Divides the CPUs that affinity and cgroups allow among the ranks on this host."""
    machine = os.cpu_count() or 1
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(machine))
    world_size = _world_size()
    tasks = _tasks(world_size)
    siblings, launcher = _ranks_per_task(tasks, world_size), _launchers_cpus() or allowed
    ranks = siblings * (tasks.here if tasks else 1)
    hosts = min(machine, _cgroup_cpus(), tasks.cpus if tasks else math.inf)
    # Ranks share the CPUs of their launcher. One that was pinned has its part of them already.
    launchers = len(launcher) / siblings if allowed <= launcher else math.inf
    return max(1, math.floor(min(len(allowed), hosts / ranks, launchers)))


def _launchers_cpus() -> set[int]:
    """Returns the CPUs that the parent process may use, or none if the system does not tell."""
    mask = re.search(r"^Cpus_allowed:\s*(\S+)", _text(_PROCESSES / f"{os.getppid()}/status"), re.M)
    bits = int(mask[1].replace(",", ""), 16) if mask else 0
    return {cpu for cpu in range(bits.bit_length()) if bits >> cpu & 1}


def _number_in(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0


def _world_size() -> int:
    torch = sys.modules.get("torch")
    if torch and torch.distributed.is_available() and torch.distributed.is_initialized():
        return int(torch.distributed.get_world_size())
    return _number_in("WORLD_SIZE")


def _tasks(world_size: int) -> _LaunchedTasks | None:
    if here := _number_in("OMPI_COMM_WORLD_LOCAL_SIZE"):  # first, since mpirun itself uses srun
        return _LaunchedTasks(here, _number_in("OMPI_COMM_WORLD_SIZE") or max(here, world_size))
    # Only srun sets the step's variables, as in "8(x2),4". The job's tell what was asked for.
    runs = re.findall(r"([1-9]\d*)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    nodes = [int(count) for count, repeats in runs for _ in range(int(repeats or 1))]
    is_lone_shell = "SLURM_PTY_PORT" in os.environ and world_size < 2  # the other tasks have ended
    if is_lone_shell or (node := _number_in("SLURM_NODEID")) >= len(nodes):
        return None
    return _LaunchedTasks(nodes[node], sum(nodes), _number_in("SLURM_CPUS_ON_NODE") or math.inf)


def _ranks_per_task(tasks: _LaunchedTasks | None, world_size: int) -> int:
    """Counts the ranks that each task has started, or without tasks all ranks of this host."""
    announced = _number_in("LOCAL_WORLD_SIZE")
    if tasks and announced in (0, tasks.here):  # submitit announces the tasks themselves
        return max(1, world_size // tasks.in_all)
    if announced:
        return announced
    # Lightning's launcher and mp.spawn do not say; they start a rank per GPU.
    torch = sys.modules.get("torch")
    gpus = torch.cuda.device_count() if torch and world_size > 1 else 0
    return max(1, min(world_size, gpus or world_size))


def _cgroup_cpus() -> float:
    """Returns the tightest CPU quota of the process's cgroups (v1 or v2) and their parents."""
    quotas = [math.inf]
    for line in _text(_CGROUPS).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        relative = Path(group.lstrip("/"))
        for folder in (_CGROUP_ROOT / controllers / path for path in (relative, *relative.parents)):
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
