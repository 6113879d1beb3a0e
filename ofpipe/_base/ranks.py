"""Which rank this is, and a seed that all ranks share."""

import os

import torch
import torch.distributed as dist

from ofpipe._base import checks


def group_is_up() -> bool:
    return dist.is_available() and dist.is_initialized()


def rank_and_world_size(rank: int | None = None, world_size: int | None = None) -> tuple[int, int]:
    """As given, else torch.distributed's, else what torchrun has announced for it."""
    found = 0, 1
    if group_is_up():
        found = dist.get_rank(), dist.get_world_size()
    elif all(os.environ.get(name, "").isdecimal() for name in ("RANK", "WORLD_SIZE")):
        found = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    world_size = checks.integer("world_size", found[1] if world_size is None else world_size, 1)
    if rank is None and world_size not in (1, found[1]):
        raise ValueError(f"world_size={world_size} needs a rank as well")
    rank = (found[0] if world_size > 1 else 0) if rank is None else rank
    return checks.integer(f"rank (of world_size={world_size})", rank, 0, world_size - 1), world_size


def random_seed() -> int:
    """From torch's generator, so that torch.manual_seed makes a run repeatable."""
    return int(torch.randint(2**63 - 1, (), device="cpu"))


def first_ranks(seed: int) -> int:
    """Gives every rank the seed that rank 0 has passed. All must call it together."""
    seeds = [seed]
    dist.broadcast_object_list(seeds, src=0)
    return seeds[0]


def shared_seed(world_size: int, is_default_group: bool) -> int:
    if world_size == 1:
        return random_seed()
    if not (is_default_group and group_is_up()):
        return 0  # no way to ask the others
    return first_ranks(random_seed())
