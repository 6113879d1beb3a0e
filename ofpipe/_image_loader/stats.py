"""Counts what a loader has done so far, and says what limits it."""

from collections import Counter
from dataclasses import dataclass, field, replace

from ofpipe._base.errors import printable
from ofpipe._pipeline.slow_paths import NO_INDEX, NOT_JPEG, PROGRESSIVE, UNUSUAL_JPEG

_PILLOW_COST = 10  # how many images without an index add as much time as one in Pillow


@dataclass
class LoaderStats:
    """Holds totals over the batches that this rank got. Print it to see what limits the loader.

    The time of a stage is that of its threads together, divided by their number.
    """

    images: int = 0
    batches: int = 0
    seconds: float = 0.0  # inside iterations, the training loop's own work included
    wait_seconds: float = 0.0  # of those, how long the loop waited for a batch
    idle_seconds: float = 0.0  # and how long the loader waited for the loop
    read_seconds: float = 0.0
    decode_seconds: float = 0.0
    augment_seconds: float = 0.0
    transform_seconds: float = 0.0  # in the user's functions
    python_steps: dict[str, float] = field(default_factory=dict)  # those seconds, by name
    fallback_images: int = 0  # left to a later back end by the first
    slow_images: dict[str, int] = field(default_factory=dict)  # off the fast path, by cause
    backend_advice: str = field(default="", repr=False)

    @property
    def images_per_second(self) -> float:
        return self.images / self.seconds if self.seconds else 0.0

    def __str__(self) -> str:
        if not self.batches:
            return "No batch has been delivered yet."
        start = (
            f"{self.images:,} images at {self.images_per_second:,.0f} img/s; the loop waited "
            f"{self.wait_seconds:.2f} s of {self.seconds:.2f} s."
        )
        return "\n".join([start, *explanation(self)])


def since(before: LoaderStats, now: LoaderStats) -> LoaderStats:
    totals = {k: v - vars(before)[k] for k, v in vars(now).items() if isinstance(v, int | float)}
    slow_images = Counter(now.slow_images) - Counter(before.slow_images)
    steps = {name: s - before.python_steps.get(name, 0) for name, s in now.python_steps.items()}
    return replace(now, **totals, slow_images=dict(slow_images), python_steps=steps)


def explanation(stats: LoaderStats) -> list[str]:
    """Returns lines on the stages and the slow paths, and last a sentence on the limit."""
    lines = [
        f"Time by stage: reading {stats.read_seconds:.2f} s, "
        f"decoding {stats.decode_seconds:.2f} s, "
        f"augmenting {stats.augment_seconds:.2f} s, "
        f"Python transform {stats.transform_seconds:.2f} s, "
        f"waiting for the consumer {stats.idle_seconds:.2f} s."
    ]
    if stats.python_steps:
        times = sorted(stats.python_steps.items(), key=lambda item: -item[1])
        steps = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in times)
        lines.append(printable(f"In Python: {steps}."))
    if stats.slow_images:
        counts = sorted(stats.slow_images.items(), key=lambda item: -item[1])
        lines.append(f"Off the fast path: {', '.join(f'{n:,} ({why})' for why, n in counts)}.")
    return [*lines, _limit(stats)]


def _limit(stats: LoaderStats) -> str:
    if stats.wait_seconds < max(stats.seconds / 10, stats.idle_seconds):
        return "The consumer is the limit, not this loader: a faster loader would gain little."
    longest = max(
        stats.read_seconds, stats.decode_seconds, stats.augment_seconds, stats.transform_seconds
    )
    if longest == stats.decode_seconds:
        return f"Decoding limits this loader: {_decoding_advice(stats)}."
    if longest == stats.augment_seconds:
        advice = stats.backend_advice or "more threads on more cores would help, or a smaller size"
        return f"Augmenting limits this loader: {advice}."
    if longest == stats.read_seconds:
        return (
            "Reading limits this loader: on slow storage, pass shuffle='block', or an "
            "OFRecordDataset with a cache_dir on a local disk."
        )
    return (
        "The Python transform limits this loader: pass steps that have kernels as augment, make "
        "it cheaper, or apply it to whole batches on the GPU."
    )


def _decoding_advice(stats: LoaderStats) -> str:
    unindexed = stats.slow_images.get(NO_INDEX, 0)
    not_baseline = sum(
        stats.slow_images.get(cause, 0) for cause in (PROGRESSIVE, UNUSUAL_JPEG, NOT_JPEG)
    )
    if max(unindexed, _PILLOW_COST * not_baseline) <= stats.images / 10:
        return stats.backend_advice or "more threads on more cores would help, or smaller files"
    if unindexed > _PILLOW_COST * not_baseline:
        return (
            f"{unindexed / stats.images:.0%} of the images have no index, which the first epoch "
            "makes for local data unless index_dir=False; to have it ahead, run `ofpipe index`"
        )
    return (
        f"{not_baseline / stats.images:.0%} of the images are no baseline JPEG, "
        "so run `ofpipe convert --baseline`"
    )
