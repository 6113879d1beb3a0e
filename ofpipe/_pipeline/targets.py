"""Targets: what masks and boxes, which follow their images, have in common."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ofpipe._plan.crops import Crops
from ofpipe._plan.following import without_turns
from ofpipe._plan.order import Integers
from ofpipe._plan.programs import Programs, Size
from ofpipe._sources.interface import Column
from ofpipe._sources.samples import SampleTable


class OutputGeometry(NamedTuple):
    """How the images of one output come about. Crops and programs have a row for each sample."""

    crops: Crops
    programs: Programs | None
    size: Size

    def start(self, samples: SampleTable, upright: bool) -> tuple[NDArray[Any], Crops]:
        """For each sample, the size of the image that its target was drawn on, and its crop."""
        stored = samples.size, self.crops[samples.row]
        return without_turns(*stored) if upright else stored


class Targets(ABC):
    keys: list[str]

    @abstractmethod
    def collect(self, columns: list[Column], samples: SampleTable) -> None:
        """For the samples that are done. Those whose target is bad fail."""

    @abstractmethod
    def tensors(self, block: int, rows: Integers | slice) -> list[Any]:
        """For each output, on the device. The rows lie in that block."""
