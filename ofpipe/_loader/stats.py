"""What a loader has done so far."""

from dataclasses import dataclass


@dataclass
class LoaderStats:
    """Totals over all delivered batches, on this rank."""

    images: int = 0
    batches: int = 0
    seconds: float = 0.0  # inside iterations, the training loop's own work included
    wait_seconds: float = 0.0  # of those, how long the loop waited for a batch
    fallback_images: int = 0  # handed to Pillow by a faster back end

    @property
    def images_per_second(self) -> float:
        return self.images / self.seconds if self.seconds else 0.0

    def __str__(self) -> str:
        return (
            f"{self.images:,} images at {self.images_per_second:,.0f} img/s; waited "
            f"{self.wait_seconds:.2f} s of {self.seconds:.2f} s; "
            f"{self.fallback_images:,} fell back to Pillow"
        )
