"""The default number of threads under each launcher."""

import os

import pytest
import torch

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
