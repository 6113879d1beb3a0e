"""Finds this process's rank, and shares seeds among the ranks."""

import os
from typing import Any

import torch
import torch.distributed as dist

from ofpipe._base import checks


def group_is_up() -> bool:
    return dist.is_available() and dist.is_initialized()


def rank_and_world_size(rank: int | None = None, world_size: int | None = None) -> tuple[int, int]:
    """Returns the given values, else torch.distributed's, else those in torchrun's variables."""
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


def is_in_group(rank: int, world_size: int) -> bool:
    """Tells whether these are torch.distributed's own, so that the other ranks can be asked."""
    return group_is_up() and (rank, world_size) == rank_and_world_size()


def random_seed() -> int:
    """Draws a seed from torch's generator, so that torch.manual_seed makes a run repeatable."""
    return int(torch.randint(2**63 - 1, (), device="cpu"))


def first_ranks(seed: int) -> int:
    """Gives every rank the seed that rank 0 has passed. All must call it together."""
    seeds = [seed]
    dist.broadcast_object_list(seeds, src=0)
    return seeds[0]


def can_announce(rank: int, world_size: int) -> bool:
    """Tells whether `announce_seed` reaches the other ranks. torch 2.6 lacks the store for it."""
    return is_in_group(rank, world_size) and hasattr(dist.group.WORLD, "get_group_store")


def announce_seed(name: str, seed: int) -> list[str]:
    """Publishes a seed of this rank, and returns the next rank's seeds if the two share none.

    It never waits, since the other rank may never publish one.
    """
    if not (get_store := getattr(dist.group.WORLD, "get_group_store", None)):
        return []
    store, rank, world_size = get_store(), dist.get_rank(), dist.get_world_size()
    own, other = (f"ofpipe/{name}/{each % world_size}" for each in (rank, rank + 1))
    try:
        if str(seed) not in (ours := _words_under(store, own)):
            store.append(own, f"{seed} ")
        theirs = _words_under(store, other)
    except RuntimeError:  # rank 0, which holds the store, has finished
        return []
    return theirs if {*ours, str(seed)}.isdisjoint(theirs) else []


def _words_under(store: Any, key: str) -> list[str]:
    return store.get(key).decode().split() if store.check([key]) else []
