"""How many of a DataLoader's images stayed on the fast way, and what took the others off it."""

from collections import Counter
from dataclasses import dataclass, field

from ofpipe._base.errors import printable
from ofpipe._deferred.exits import Exit, Tally
from ofpipe._deferred.trial import verdict

_MOST_SHOWN = 5


@dataclass
class DataLoaderStats:
    """Totals over the batches that have arrived, on this rank. Print it to see what would help.

    Attributes:
        images: The image files that were loaded with Pillow, or by an ImageDataset.
        exits: How many of them left the fast way, by the call and the line that took them off.
    """

    batches: int = 0
    images: int = 0
    exits: Counter[Exit] = field(default_factory=Counter)

    @property
    def fast_images(self) -> int:
        """The images on which the core did all the work."""
        return self.images - self.exits.total()

    @property
    def slow_images(self) -> dict[str, int]:
        """The numbers of the others, by cause, with the most frequent first."""
        return {_cause(place): count for place, count in self.exits.most_common()}

    def add(self, tally: Tally) -> None:
        self.batches += 1
        self.images += tally.images
        if tally.exits:
            self.exits = self.exits + tally.exits  # a new one, since a pinning thread may call this

    def __str__(self) -> str:
        if obstacle := verdict().obstacle:
            return f"ofpipe cannot defer images here: {obstacle}."
        if not self.batches:
            return "No batch has been delivered yet."
        if not self.images:
            return (
                f"The loader's own threads opened no image with Pillow in {self.batches:,} batches."
            )
        lines = [f"{self.fast_images:,} of {self.images:,} images stayed on the fast way."]
        for place, count in self.exits.most_common(_MOST_SHOWN):
            lines.append(f"{count:,} left it at {_cause(place)}. {_advice(place)}")
        return "\n".join(lines)


def _cause(place: Exit) -> str:
    call = f"loading {place.call}" if place.is_file else place.call
    return printable(f"{call} in {place.line}" if place.line else call)


def _advice(place: Exit) -> str:
    if place.is_file:
        return "Such files are decoded at once; photos load fastest as plain JPEG or PNG."
    if not place.line:
        return "The core decoded them, but only tensors go straight into a batch."
    if place.call.startswith(("Tensor.", "torch.")):
        return "That call needs the values, so crop and resize before the image becomes a tensor."
    return "That call needs the pixels, so it costs least on an image that is already small."
