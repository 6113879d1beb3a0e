"""Tells how many of a DataLoader's images stayed on the fast way, and why the others left it."""

from collections import Counter
from dataclasses import dataclass, field

from ofpipe._base.errors import printable
from ofpipe._deferred.exits import Exit, ImageCounts
from ofpipe._deferred.pillow_trial import trial_result

_MOST_SHOWN = 5


@dataclass
class DataLoaderStats:
    """Holds totals over the batches that have arrived on this rank. Print it to get advice.

    Attributes:
        batches: It counts the batches.
        images: It counts the image files that Pillow or an `ImageDataset` loaded for them.
        exits: It counts those that left the fast way, by the call and the line that took them off.
    """

    batches: int = 0
    images: int = 0
    exits: Counter[Exit] = field(default_factory=Counter)

    @property
    def fast_images(self) -> int:
        """Counts the images on which the core did all the work."""
        return self.images - self.exits.total()

    @property
    def slow_images(self) -> dict[str, int]:
        """Counts the images that left the fast way by cause, with the most frequent first."""
        return {_cause(where): count for where, count in self.exits.most_common()}

    def add(self, counts: ImageCounts) -> None:
        """Adds the counts of one batch."""
        self.batches += 1
        self.images += counts.images
        if counts.exits:
            self.exits = self.exits + counts.exits  # not in place: a pinning thread may call this

    def __str__(self) -> str:
        if obstacle := trial_result().obstacle:
            return f"ofpipe cannot defer images here: {obstacle}."
        if not self.batches:
            return "No batch has been delivered yet."
        if not self.images:
            return (
                f"The loader's own threads opened no image with Pillow in {self.batches:,} batches."
            )
        lines = [f"{self.fast_images:,} of {self.images:,} images stayed on the fast way."]
        for where, count in self.exits.most_common(_MOST_SHOWN):
            lines.append(f"{count:,} left it at {_cause(where)}. {_advice(where)}")
        return "\n".join(lines)


def _cause(where: Exit) -> str:
    call = f"loading {where.call}" if where.is_file else where.call
    return printable(f"{call} in {where.line}" if where.line else call)


def _advice(where: Exit) -> str:
    if where.is_file:
        return "Such files are decoded at once; photos load fastest as plain JPEG or PNG."
    if not where.line:
        return "The core decoded them, but only tensors go straight into a batch."
    if where.call.startswith(("Tensor.", "torch.")):
        return "That call needs the values, so crop and resize before the image becomes a tensor."
    return "That call needs the pixels, so it costs least on an image that is already small."
