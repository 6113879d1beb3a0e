"""Holds the threads, buffers, streams and back ends that batches are made with."""

import weakref
from typing import Any

from ofpipe import _core
from ofpipe._backends import table
from ofpipe._backends.dali_options import DaliOptions
from ofpipe._backends.interface import Backend, Resources
from ofpipe._backends.output import Output
from ofpipe._base import checks
from ofpipe._base.errors import warn
from ofpipe._base.memory import BufferPool
from ofpipe._base.threads import Workers
from ofpipe._pipeline.devices import Device
from ofpipe._pipeline.streams import Streams


class Runtime:
    """Holds what the batches of one loader share. With 0 threads, the caller's does all work.

    With `like_oneflow`, "auto" takes DALI on a GPU, although its pixels are not Pillow's.
    """

    def __init__(
        self,
        threads: int,
        backend: str = "auto",
        device: object = "cpu",
        dali_options: DaliOptions | None = None,
        like_oneflow: bool = False,
    ) -> None:
        self.backend = checks.choice("backend", backend, table.names())
        if not isinstance(dali_options, DaliOptions | None):
            raise TypeError(f"dali_options must be an ofpipe.DaliOptions, not {dali_options!r:.80}")
        self._dali_options, self._like_oneflow = dali_options or DaliOptions(), like_oneflow
        self.device = Device(device)
        # The cuda back end uses the code for a GPU even where tests run it on the host.
        self.delivers_on_device = self.device.is_gpu or backend == "cuda"
        self.engine, self.workers = _core.new_engine(threads), Workers(threads)
        self.buffers = BufferPool(kept=16, smallest=1 << 16)
        self.streams = Streams(self.device)
        self._chains: dict[str, table.Chain] = {}  # by device, which may not be settled yet

    @property
    def chain(self) -> table.Chain:
        """Returns the back ends. They start on first use, since some modules need only threads."""
        if (device := self.device.name) not in self._chains:
            resources = Resources(
                self.engine, self.workers, device, self._dali_options, self.streams.side_stream
            )
            chosen = table.choose(self.backend, resources, exact=not self._like_oneflow)
            self._chains.setdefault(device, chosen)
        return self._chains[device]

    @property
    def pixel_engine(self) -> _core.Engine | None:
        """Returns the core for augmenting, or None for the Pillow back end, its reference."""
        return self.engine if len(self.chain.backends) > 1 else None

    def checked(self) -> "Runtime":
        """Raises now if the back end cannot run, as far as that shows without choosing a GPU."""
        if self.device.is_settled:
            _ = self.chain
        else:
            table.require_installed(self.backend)
        return self

    def pass_over(self, backend: Backend, why: str) -> None:
        """Drops the first back end for good, with a warning."""
        names, backends, _ = self.chain
        if backends[0] is backend:  # else another thread was quicker
            self._chains[self.device.name] = table.Chain(names[1:], backends[1:], why)
            warn(f"ofpipe goes on with the {names[1]} back end: {why}", RuntimeWarning)

    def output(self, *arguments: Any) -> Output:
        """Returns an Output for this device. It takes that class's arguments, less the buffers."""
        if not self.delivers_on_device:
            return Output(*arguments, self.buffers)  # type: ignore[call-arg]
        from ofpipe._backends.device_output import DeviceOutput  # imports torch

        # A decoder on the GPU leaves the host's blocks nearly unused, so they need not be pinned.
        buffers = self.buffers if self.chain.backends[0].decodes_on_device else self.streams
        return DeviceOutput(self.device.name, *arguments, buffers)


_shared: weakref.WeakValueDictionary[tuple[Any, ...], Runtime] = weakref.WeakValueDictionary()


def shared_runtime(threads: int, backend: str = "auto", device: str = "cpu") -> Runtime:
    """Returns one runtime to all `nn` modules that ask alike, for as long as one holds it."""
    key = threads, backend, device, None if _core.missing_reason else _core.kernel_level()
    return _shared.get(key) or _shared.setdefault(
        key, Runtime(threads, backend, device, like_oneflow=True)
    )
