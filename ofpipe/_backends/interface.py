"""Defines what the pipeline knows of a back end."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from ofpipe import _core
from ofpipe._backends.dali_options import DaliOptions
from ofpipe._backends.formats import PixelFormat, Resampling
from ofpipe._backends.image_files.rgb_conversion import RgbConversion
from ofpipe._backends.output import Output
from ofpipe._base.errors import MachineError
from ofpipe._base.threads import Workers
from ofpipe._sources.samples import SampleTable


class Resources(NamedTuple):
    """Holds what a back end gets from the runtime when it starts."""

    engine: _core.Engine | None
    workers: Workers  # for work in Python
    device: str
    dali_options: DaliOptions
    # For work on the device while a back end starts, which the model's work must not notice.
    side_stream: Callable[[], AbstractContextManager[None]]


class UnavailableError(RuntimeError):
    """Says why a back end cannot run."""


class FailedTrialError(UnavailableError):
    """Says that a back end is installed, but fails on a built-in image."""


class BackendError(MachineError, RuntimeError):
    """Says that a running back end has a lasting fault, and has left its samples open."""


class Backend(ABC):
    """Decodes images. It draws no random number, and may be called from several threads at once."""

    merit: str  # why "auto" takes it
    detail = ""  # for `backend_reason`
    advice = ""  # what would decode faster, if this back end is not as fast as the machine allows
    needs_seek_points = False  # the pipeline then walks, and so checks, each scan that has none
    augments = False  # it runs the programs of its outputs
    reads_files = False  # it takes samples that are not in memory
    decodes_on_device = False  # it writes finished images to the memory of a DeviceOutput's device
    group_scale = 1  # it gets this many times the usual number of samples at once

    @classmethod  # noqa: B027
    def require_installed(cls) -> None:
        """Raises UnavailableError if a package is missing. It touches no GPU."""

    @abstractmethod
    def __init__(self, resources: Resources) -> None:
        """Starts the back end, or raises UnavailableError."""

    def objection(
        self, pixel_format: PixelFormat, resampling: Resampling, python_steps: Sequence[str]
    ) -> str:
        """Returns why this back end cannot serve a loader with those settings, or "" if it can."""
        return ""

    @abstractmethod
    def decode(self, samples: SampleTable, outputs: list[Output], to_rgb: RgbConversion) -> None:
        """Writes the open samples that it takes to their row of each output, and sets their status.

        With no output it checks them. `to_rgb` is for files with alpha or more than 8 bits.
        """
