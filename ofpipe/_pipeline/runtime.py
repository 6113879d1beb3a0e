"""Runtime: the threads, buffers, streams and back ends that batches are made with."""

import weakref
from functools import cached_property
from typing import Any

from ofpipe import _core
from ofpipe._backends import table
from ofpipe._backends.dali_options import DaliOptions
from ofpipe._backends.interface import Backend, BackendError, Resources
from ofpipe._backends.output import Output
from ofpipe._base import checks
from ofpipe._base.errors import warn
from ofpipe._base.memory import BufferPool
from ofpipe._base.threads import Workers
from ofpipe._pipeline.streams import Streams, checked_device


class Runtime:
    """With 0 threads, all work happens in the caller's. Outputs give tensors on `device`."""

    def __init__(
        self,
        threads: int,
        backend: str = "auto",
        device: object = "cpu",
        dali_options: DaliOptions | None = None,
    ) -> None:
        self._backend = checks.choice("backend", backend, table.names())
        if not isinstance(dali_options, DaliOptions | None):
            raise TypeError(f"dali_options must be an ofpipe.DaliOptions, not {dali_options!r:.80}")
        self._dali_options = dali_options or DaliOptions()
        self.device = checked_device(device)
        # The cuda back end takes a GPU's way even where tests run its kernels on the host.
        self.delivers_on_device = self.device != "cpu" or backend == "cuda"
        self.engine, self.workers = _core.new_engine(threads), Workers(threads)
        self.buffers = BufferPool(kept=16, smallest=1 << 16)
        self.streams = Streams(self.device)

    @cached_property
    def chain(self) -> table.Chain:
        """Chosen on first use, since some modules need only the threads."""
        resources = Resources(self.engine, self.workers, self.device, self._dali_options)
        return table.choose(self._backend, resources)

    def checked(self) -> "Runtime":
        """Raises now if the back end cannot run."""
        _ = self.chain
        return self

    def give_up(self, backend: Backend, error: BackendError) -> None:
        """Moves on to the next back end for good, unless this one was asked for."""
        if self._backend != "auto":
            raise error
        self.pass_over(backend, str(error))

    def pass_over(self, backend: Backend, why: str) -> None:
        chain = self.chain
        if chain.backends[0] is backend:  # else another thread was quicker
            self.chain = chain.without_first(why)
            warn(f"ofpipe goes on with the {self.chain.name} back end: {why}", RuntimeWarning)

    def output(self, *arguments: Any) -> Output:
        """Takes those of Output, less the buffers."""
        if not self.delivers_on_device:
            return Output(*arguments, self.buffers)  # type: ignore[call-arg]
        from ofpipe._backends.device_output import DeviceOutput  # imports torch

        return DeviceOutput(self.device, *arguments, self.streams)


_shared: weakref.WeakValueDictionary[tuple[Any, ...], Runtime] = weakref.WeakValueDictionary()


def shared_runtime(threads: int, backend: str = "auto", device: str = "cpu") -> Runtime:
    """The same for all who ask alike, for as long as one of them holds it."""
    key = threads, backend, device, None if _core.missing_reason else _core.kernel_level()
    return _shared.get(key) or _shared.setdefault(key, Runtime(threads, backend, device))
