"""The default number of threads under each launcher."""

import os

import pytest
import torch

from ofpipe import ImageLoader
from ofpipe._base import host

# Slurm gives these to a job's script too, where it has started only one process.
SBATCH = "SLURM_NTASKS=8 SLURM_NTASKS_PER_NODE=8 SLURM_TASKS_PER_NODE=8 SLURM_PROCID=0"


def srun(layout, cpus, node=0):
    step = f"SLURM_STEP_TASKS_PER_NODE={layout} SLURM_NODEID={node} SLURM_CPUS_ON_NODE={cpus}"
    return f"{SBATCH} {step}"


def mpirun(local, total):
    return f"OMPI_COMM_WORLD_LOCAL_SIZE={local} OMPI_COMM_WORLD_SIZE={total}"


def torchrun(local, total):
    return f"LOCAL_WORLD_SIZE={local} WORLD_SIZE={total}"


# The variables, the CPUs of this process and of its parent, and the threads that it should take.
CASES = {
    "sbatch": (SBATCH, 32, 32, 32),
    "sbatch, torchrun": (f"{SBATCH} {torchrun(8, 8)}", 32, 32, 4),
    "sbatch, spawned": ("SLURM_NTASKS_PER_NODE=1 WORLD_SIZE=8", 64, 64, 8),
    "salloc's shell": (srun("1", 32), 32, 32, 32),
    "srun --pty": (f"{srun('8', 32)} SLURM_PTY_PORT=4000", 32, 32, 32),
    "srun, bound": (srun("8", 128), 16, 128, 16),
    "srun, with a wrapper": (f"{srun('8', 128)} WORLD_SIZE=8", 16, 16, 16),
    "srun, unbound": (srun("8(x2)", 128), 128, 128, 16),
    "srun, unbound in a cpuset": (srun("8", 32), 32, 32, 4),
    "srun, on the last node": (srun("4(x2),2", 64, node=2), 64, 64, 32),
    "srun, a rank on each node": (f"{srun('1(x16)', 64)} WORLD_SIZE=16", 64, 128, 64),
    "submitit": (f"{srun('8', 128)} {torchrun(8, 8)}", 16, 16, 16),
    "srun torchrun": (f"{srun('1(x2)', 64)} {torchrun(8, 16)}", 64, 64, 8),
    "srun torchrun, twice a node": (f"{srun('2', 64)} {torchrun(4, 8)}", 64, 64, 8),
    "srun, spawned": (f"{srun('1(x2)', 64)} WORLD_SIZE=8", 64, 64, 16),
    "srun, Lightning's first rank": (f"{srun('1', 64)} WORLD_SIZE=8", 64, 128, 8),
    "mpirun, with a wrapper": (mpirun(8, 8), 16, 16, 16),
    "mpirun in a job": (f"{srun('1(x2)', 128)} {mpirun(8, 16)} WORLD_SIZE=16", 128, 128, 16),
    "mpirun, spawned": (f"{mpirun(1, 2)} WORLD_SIZE=16", 64, 64, 8),
    "torchrun, exclusive": (torchrun(8, 8), 16, 128, 16),
    "torchrun, by node": (torchrun(8, 8), 64, 128, 16),
    "torchrun, by node, on half the host": (torchrun(8, 8), 32, 64, 8),
    "torchrun in a cpuset": (torchrun(8, 8), 16, 16, 2),
    "Lightning on two nodes": ("WORLD_SIZE=16", 128, 128, 16),
}


@pytest.mark.parametrize(("variables", "own", "parents", "threads"), CASES.values(), ids=CASES)
def test_ranks_divide_a_host_of_128_cpus(tmp_path, monkeypatch, variables, own, parents, threads):
    (parent := tmp_path / str(os.getppid())).mkdir()
    mask = f"{2**parents - 1:032x}"
    (parent / "status").write_text(f"Name:\tx\nCpus_allowed:\t{mask[:24]},{mask[24:]}\n")
    monkeypatch.setattr(host, "_PROCESSES", tmp_path)
    monkeypatch.setattr(host, "_CGROUPS", tmp_path / "no cgroups")
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(own)), raising=False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 8)
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))
    assert host.thread_count(None) == threads


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity here")
def test_threads_respect_affinity_and_the_hosts_ranks(monkeypatch):
    alone, allowed = host.default_thread_count(), os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, [min(allowed)])
        assert host.default_thread_count() == 1
    finally:
        os.sched_setaffinity(0, allowed)
    for name in "LOCAL_WORLD_SIZE", *["WORLD_SIZE"] * (torch.cuda.device_count() != 1):
        with monkeypatch.context() as patch:
            patch.setenv(name, "2")
            assert host.default_thread_count() == max(alone // 2, 1)


@pytest.mark.parametrize(
    ("membership", "files", "cpus"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 2.5),
        ("0::/", {"cpu.max": "max 100000"}, float("inf")),
        (
            "3:memory:/x\n2:cpu,cpuacct:/docker/1",
            {"cpu,cpuacct/cpu.cfs_quota_us": "400000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            4,
        ),
        (
            "2:cpu:/",
            {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"},
            float("inf"),
        ),
    ],
)
def test_cgroup_quotas(tmp_path, monkeypatch, large_host, data, membership, files, cpus):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    large_host(128, 128)
    monkeypatch.setattr(host, "_CGROUPS", tmp_path / "membership")
    monkeypatch.setattr(host, "_CGROUP_ROOT", tmp_path)
    assert ImageLoader(data, 1).num_threads == int(min(cpus, 128))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert host.default_thread_count() == int(min(cpus, 128) / 2)


@pytest.fixture
def large_host(tmp_path, monkeypatch):
    """Makes this a host of 128 CPUs, of which this process and its launcher may use the first."""

    def allow(own, launchers):
        status = tmp_path / f"proc/{os.getppid()}/status"
        status.parent.mkdir(parents=True)
        mask = f"{2**launchers - 1:032x}"
        status.write_text(
            f"Name:\tx\nCpus_allowed:\t{mask[:24]},{mask[24:]}\nCpus_allowed_list:\t\n"
        )
        monkeypatch.setattr(host, "_PROCESSES", tmp_path / "proc")
        monkeypatch.setattr(host, "_CGROUPS", tmp_path / "no cgroups")
        monkeypatch.setattr(os, "cpu_count", lambda: 128)
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(own)), raising=False)

    return allow
