"""Limits deferring to a scope: one thread, for as long as it makes one batch."""

import os
import threading
import weakref
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import torch

from ofpipe._deferred.exits import ImageCounts
from ofpipe._sources.content_index import ContentIndex

T = TypeVar("T")
Allocate = Callable[[int], torch.UntypedStorage]  # returns that many bytes
PNG_DECODING = "PIL.PngImagePlugin"  # stands among the untrusted names for all PNG files


class Scope:
    """Holds what the deferred images and tensors of one batch have in common."""

    def __init__(
        self, index: ContentIndex | None, allocate: Allocate, untrusted: Collection[str] = ()
    ) -> None:
        self.index, self.allocate = index, allocate
        self.untrusted = untrusted  # the calls that the trial has left to Pillow
        self.counts = ImageCounts()
        self.source_bytes = 0  # the memory of the batch's files
        self.has_saved = False  # so the next file is likely a new one, which never comes again
        self.images: list[weakref.ref[Any]] = []
        # Each reference lies in a list, which is emptied when its tensor becomes a plain one.
        self.tensors: list[list[weakref.ref[Any]]] = []


class _CurrentScope(threading.local):
    scope: Scope | None = None


current = _CurrentScope()
os.register_at_fork(after_in_child=lambda: setattr(current, "scope", None))


def in_scope(scope: Scope | None, work: Callable[[], T]) -> T:
    """Does the work in that scope, or with plain Pillow if it is None.

    This is no context manager, since a Ctrl-C can come before the first line of its exit.
    """
    outer = current.scope
    try:
        current.scope = scope
        return work()
    finally:
        current.scope = outer
