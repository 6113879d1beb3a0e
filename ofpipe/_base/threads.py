"""Runs background threads that survive a fork and never hold up the interpreter's exit."""

import atexit
import ctypes
import math
import os
import queue
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")
_TaskQueue = queue.SimpleQueue[Callable[[], None] | None]

_POLL_SECONDS = 0.1
_exiting = threading.Event()
exit_flag = bytearray(1)  # the same, for the core's threads
_inbox_of: dict[threading.Thread, _TaskQueue] = {}  # of the threads that are awaited at exit
_calls: set[object] = set()  # that are under way, and awaited at exit too
os.register_at_fork(after_in_child=_inbox_of.clear)
os.register_at_fork(after_in_child=_calls.clear)
# Each function tells whether threads are stuck at exit, and if so keeps them from ever returning.
reasons_to_stop_waiting: list[Callable[[], bool]] = []


class PerProcess(Generic[T]):
    """Holds a value that is made on first use, and anew in a forked child or an unpickled copy."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._by_process: dict[int, T] = {}
        _per_process_values.add(weakref.ref(self, _per_process_values.discard))

    def get(self) -> T:
        process = os.getpid()
        if process not in self._by_process:
            self._by_process.setdefault(process, self._make())
        return self._by_process[process]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._make,)


# A WeakSet's callback is Python code, and would swallow a Ctrl-C that landed in it.
_per_process_values: set[weakref.ref[PerProcess[Any]]] = set()
_inherited: list[Any] = []  # never freed: that could wait for threads that the fork left behind


def _keep_inherited() -> None:
    _inherited.extend(value._by_process for weak in [*_per_process_values] if (value := weak()))


os.register_at_fork(after_in_child=_keep_inherited)


class Task(Generic[R]):
    """Holds one call that another thread makes, and then its result or its error.

    A Future guards itself in Python code, so a Ctrl-C can leave it locked for good.
    """

    def __init__(self, work: Callable[[], R]) -> None:
        self._work = [work]
        self._unfinished = threading.Lock()
        self._unfinished.acquire()
        self._result: R
        self.error: BaseException | None = None
        self.is_done, self.done_at = False, math.inf  # by time.perf_counter

    def run(self) -> None:
        try:
            work = self._work.pop()
        except IndexError:  # it was cancelled
            return
        try:
            self._result = work()
        except BaseException as error:
            self.error = error
        self.is_done, self.done_at = True, time.perf_counter()
        self._unfinished.release()
        del self, work  # an error's traceback holds this frame

    def cancel(self) -> bool:
        """Drops the call unless it has begun, and tells whether it was dropped."""
        try:
            self._work.pop()
        except IndexError:
            return False
        return True

    def wait(self, seconds: float | None = None) -> bool:
        """Tells whether the call has ended. Without `seconds` it waits until it has."""
        while not self.is_done:
            if self._unfinished.acquire(timeout=_POLL_SECONDS if seconds is None else seconds):
                self._unfinished.release()
            stop_if_exiting()
            if seconds is not None:
                break
        return self.is_done

    def result(self) -> R:
        self.wait()
        if self.error is None:
            return self._result
        try:
            raise self.error
        finally:
            del self  # the traceback holds this frame


class Workers:
    """Runs tasks on `count` threads, which end when it is dropped. With 0, the caller runs them.

    ThreadPoolExecutor would finish its whole queue before the interpreter may exit, and hangs
    in a forked child. Threads that only wait for the network need not be `awaited_at_exit`.
    """

    def __init__(self, count: int, awaited_at_exit: bool = True) -> None:
        self.count, self._awaited_at_exit = count, awaited_at_exit
        self._threads = PerProcess(lambda: _ThreadPool(count, awaited_at_exit))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.count, self._awaited_at_exit)

    def start(self, work: Callable[[], R]) -> Task[R]:
        stop_if_exiting()
        task = Task(work)
        if self.count == 0 or _exiting.is_set():
            task.run()
        else:
            self._threads.get().inbox.put(task.run)
        return task

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Returns the results in order. The first exception stops the rest and is raised."""
        if self.count == 0:
            return [function(item) for item in items]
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

        try:
            tasks = [self.start(drain) for _ in range(min(self.count, len(items)))]
            for task in tasks:
                task.wait()
        finally:
            waiting.clear()
        for task in tasks:
            task.result()
        return results

    def time_each(self, function: Callable[[T], object], items: Sequence[T]) -> float:
        """Works as `map` does, but returns the time that the calls took, in seconds per thread."""

        def timed(item: T) -> float:
            start = time.perf_counter()
            function(item)
            return time.perf_counter() - start

        return sum(self.map(timed, items)) / max(self.count, 1)


def stop_if_exiting() -> None:
    """Ends any thread but the main one once the interpreter exits. Long work calls it often.

    That includes the program's daemon threads. SystemExit ends those without a traceback.
    """
    if _exiting.is_set() and threading.current_thread() is not threading.main_thread():
        raise SystemExit


def awaited_at_exit(function: Callable[P, R]) -> Callable[P, R]:
    """Makes the exit wait for running calls of the function. A later call ends its thread."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        token = object()
        try:
            _calls.add(token)
            stop_if_exiting()
            return function(*args, **kwargs)
        finally:
            _calls.discard(token)

    return call


def pause(seconds: float) -> None:
    """Sleeps, but ends the thread as soon as the interpreter exits."""
    _exiting.wait(seconds)
    stop_if_exiting()


class _ThreadPool:
    def __init__(self, count: int, awaited_at_exit: bool) -> None:
        self.inbox: _TaskQueue = queue.SimpleQueue()
        # Dropping the pool queues a None, which ends the threads. They keep this reference alive.
        watch = weakref.ref(self, partial(self.inbox.put, None))
        for _ in range(count):
            thread = threading.Thread(
                target=_serve, args=[self.inbox, watch], name="ofpipe", daemon=True
            )
            if awaited_at_exit:
                _inbox_of[thread] = self.inbox
            thread.start()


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


def _serve(inbox: _TaskQueue, _watch: object) -> None:
    _use_one_torch_thread()
    while (task := inbox.get()) is not None:
        task()
        del task  # or an idle thread would keep its last batch alive
    inbox.put(None)  # for the next thread
    _inbox_of.pop(threading.current_thread(), None)


@atexit.register
def finish_background_work() -> None:
    """Ends our threads, since one that is in native code at the exit can abort the process."""
    _exiting.set()
    exit_flag[0] = 1
    threads = dict(_inbox_of)
    for inbox in threads.values():
        inbox.put(None)
    for seconds in 0.3, 4.7:  # only a user's transform can take that long
        deadline = time.monotonic() + seconds
        while _calls or any(thread.is_alive() for thread in threads):
            if time.monotonic() > deadline:
                break
            time.sleep(0.001)
        else:
            return
        if any(reason() for reason in reasons_to_stop_waiting):
            return
