"""Background threads that survive a fork and never hold up the interpreter's exit."""

import atexit
import ctypes
import os
import queue
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, wait
from functools import partial
from typing import Any, Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")
_Inbox = queue.SimpleQueue[Callable[[], None] | None]

_THREAD_NAME = "ofpipe"
_exiting = threading.Event()
exit_flag = bytearray(1)  # the same, for the core's threads
_inbox_of: dict[threading.Thread, _Inbox] = {}  # of the threads that are awaited at exit
os.register_at_fork(after_in_child=_inbox_of.clear)
# Each tells whether threads are stuck at exit, and then sees to it that they never come back.
reasons_to_stop_waiting: list[Callable[[], bool]] = []


class PerProcess(Generic[T]):
    """A value made on first use, and made anew in a forked child or an unpickled copy."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._by_process: dict[int, T] = {}
        _per_process_values.add(self)

    def get(self) -> T:
        process = os.getpid()
        if process not in self._by_process:
            self._by_process.setdefault(process, self._make())
        return self._by_process[process]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._make,)


_per_process_values: weakref.WeakSet[PerProcess[Any]] = weakref.WeakSet()
_inherited: list[Any] = []  # never freed: that could wait for threads that the fork left behind
os.register_at_fork(
    after_in_child=lambda: _inherited.extend(value._by_process for value in _per_process_values)
)


class Workers:
    """A pool of `count` threads, which end when it is dropped. With none, the caller works.

    ThreadPoolExecutor would finish its whole queue before the interpreter may exit, and hangs
    in a forked child. Threads that only wait for the network need not be `awaited_at_exit`.
    """

    def __init__(self, count: int, awaited_at_exit: bool = True) -> None:
        self.count, self._awaited_at_exit = count, awaited_at_exit
        self._threads = PerProcess(lambda: _Threads(count, awaited_at_exit))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.count, self._awaited_at_exit)

    def submit(self, work: Callable[[], R]) -> Future[R]:
        future: Future[R] = Future()
        self.post(partial(_run, future, work))
        return future

    def post(self, work: Callable[[], None]) -> None:
        """For work that raises nothing, and hands over its result by itself."""
        if self.count == 0 or _exiting.is_set():
            work()
        else:
            self._threads.get().inbox.put(work)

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
                _wait_until_done(future)
        finally:
            waiting.clear()
        for future in futures:
            future.result()
        return results

    def time_each(self, function: Callable[[T], object], items: Sequence[T]) -> float:
        """As `map`, but gives the time that the calls took, in seconds per thread."""

        def timed(item: T) -> float:
            start = time.perf_counter()
            function(item)
            return time.perf_counter() - start

        return sum(self.map(timed, items)) / max(self.count, 1)


def stop_if_exiting() -> None:
    """Long background work calls this between its steps."""
    if _exiting.is_set() and threading.current_thread().name == _THREAD_NAME:
        raise CancelledError


def pause(seconds: float) -> None:
    _exiting.wait(seconds)
    stop_if_exiting()


def wait_for(future: Future[R]) -> R:
    """Its result. A background thread gives up waiting when the interpreter exits."""
    _wait_until_done(future)
    return future.result()


def _wait_until_done(future: Future[Any]) -> None:
    while not future.done():
        wait([future], timeout=0.1)
        stop_if_exiting()


class _Threads:
    def __init__(self, count: int, awaited_at_exit: bool) -> None:
        self.inbox: _Inbox = queue.SimpleQueue()
        weakref.finalize(self, self.inbox.put, None).atexit = False
        for _ in range(count):
            thread = threading.Thread(
                target=_serve, args=[self.inbox], name=_THREAD_NAME, daemon=True
            )
            if awaited_at_exit:
                _inbox_of[thread] = self.inbox
            thread.start()


def _run(future: Future[R], work: Callable[[], R]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)
            del future  # the traceback holds this frame


def _use_one_torch_thread() -> None:
    """Keeps torch's operations in this thread from starting a team of threads on all cores.

    torch.set_num_threads would also limit each thread of the program that first uses torch later.
    """
    if not hasattr(extension := sys.modules.get("torch._C"), "get_num_threads"):
        return
    assert extension
    extension.get_num_threads()  # a thread's first call of torch overwrites its limits
    library = ctypes.CDLL(extension.__file__)
    for name in "omp_set_num_threads", "MKL_Set_Num_Threads_Local":
        if hasattr(library, name):
            getattr(library, name)(1)


def _serve(inbox: _Inbox) -> None:
    _use_one_torch_thread()
    while (task := inbox.get()) is not None:
        task()
        del task  # or an idle thread would keep its last batch alive
    inbox.put(None)  # for the next thread
    _inbox_of.pop(threading.current_thread(), None)


@atexit.register
def finish_background_work() -> None:
    # A daemon thread that is still in native code when the interpreter goes can abort the process.
    _exiting.set()
    exit_flag[0] = 1
    threads = dict(_inbox_of)
    for inbox in threads.values():
        inbox.put(None)
    for seconds in 0.3, 4.7:  # only a user's transform can take that long
        deadline = time.monotonic() + seconds
        for thread in threads:
            if thread.is_alive():
                thread.join(max(deadline - time.monotonic(), 0))
        is_busy = any(thread.is_alive() for thread in threads)
        if not is_busy or any(reason() for reason in reasons_to_stop_waiting):
            return
