"""Scope: the stretch of one thread in which images are deferred, which is the making of a batch."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from ofpipe._deferred.exits import Tally
from ofpipe._sources.content_index import ContentIndex

T = TypeVar("T")
Allocate = Callable[[int], torch.UntypedStorage]  # gives so many bytes


class Scope:
    """What the deferred objects of one loader's thread have in common.

    Attributes:
        images, tensors: The objects that were deferred for this batch. A tensor's reference lies
            in a list, which is emptied when the tensor is made.
    """

    def __init__(self, index: ContentIndex | None, allocate: Allocate) -> None:
        self.index, self.allocate = index, allocate
        self.tally = Tally()
        self.source_bytes = 0
        self.has_saved = False  # so the next file is likely a new one, which never comes again
        self.images: list[weakref.ref[Any]] = []
        self.tensors: list[list[weakref.ref[Any]]] = []


class _Current(threading.local):
    scope: Scope | None = None


current = _Current()
os.register_at_fork(after_in_child=lambda: setattr(current, "scope", None))


def in_scope(scope: Scope | None, work: Callable[[], T]) -> T:
    """Without a scope the work gets plain Pillow.

    This is no context manager, since a Ctrl-C can come before the first line of its exit.
    """
    outer = current.scope
    try:
        current.scope = scope
        return work()
    finally:
        current.scope = outer
