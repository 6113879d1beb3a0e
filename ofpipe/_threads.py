"""Background threads that survive a fork and never hold up the interpreter's exit."""

import atexit
import os
import queue
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from typing import Any, Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")
_Inbox = queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]

_exiting = threading.Event()
_inbox_of: dict[threading.Thread, _Inbox] = {}
os.register_at_fork(after_in_child=_inbox_of.clear)


class PerProcess(Generic[T]):
    """A value made on first use, and made anew in a forked child or an unpickled copy."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._by_process: dict[int, T] = {}  # the parent's stays, since freeing it may hang

    def get(self) -> T:
        process = os.getpid()
        if process not in self._by_process:
            self._by_process.setdefault(process, self._make())
        return self._by_process[process]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._make,)


class Workers:
    """A pool of `count` threads, which end when it is dropped. With none, the caller works.

    ThreadPoolExecutor would finish its whole queue before the interpreter may exit, and hangs
    in a forked child.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self._crew = PerProcess(lambda: _Crew(count))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.count,)

    def submit(self, work: Callable[[], R]) -> Future[R]:
        future: Future[R] = Future()
        if self.count == 0 or _exiting.is_set():
            _run(future, work)
        else:
            self._crew.get().inbox.put((future, work))
        return future

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """The results in order. The first exception stops the rest and is raised."""
        results: list[Any] = [None] * len(items)
        waiting = list(enumerate(items))[::-1]

        def drain() -> None:
            try:
                while waiting:
                    stop_if_exiting()
                    try:
                        position, item = waiting.pop()
                    except IndexError:
                        return
                    results[position] = function(item)
            finally:
                waiting.clear()

        futures = [self.submit(drain) for _ in range(min(max(self.count, 1), len(items)))]
        try:
            for future in futures:
                future.exception()
        finally:
            waiting.clear()
        for future in futures:
            future.result()
        return results


def stop_if_exiting() -> None:
    """Long background work calls this between its steps."""
    if _exiting.is_set() and threading.current_thread() in _inbox_of:
        raise CancelledError


class _Crew:
    def __init__(self, count: int) -> None:
        self.inbox: _Inbox = queue.SimpleQueue()
        weakref.finalize(self, self.inbox.put, None).atexit = False
        for _ in range(count):
            thread = threading.Thread(target=_serve, args=[self.inbox], name="ofpipe", daemon=True)
            _inbox_of[thread] = self.inbox
            thread.start()


def _run(future: Future[R], work: Callable[[], R]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)
            del future  # the traceback holds this frame


def _serve(inbox: _Inbox) -> None:
    while (task := inbox.get()) is not None:
        _run(*task)
        del task  # or an idle thread would keep its last batch alive
    inbox.put(None)  # for the next thread
    _inbox_of.pop(threading.current_thread(), None)


@atexit.register
def _finish() -> None:
    # A daemon thread that is still in native code when the interpreter goes can abort the process.
    _exiting.set()
    threads = dict(_inbox_of)
    for inbox in threads.values():
        inbox.put(None)
    for thread in threads:
        if thread.is_alive():
            thread.join(0.5)
