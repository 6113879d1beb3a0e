"""Measures the resident memory above `import torch`, on Linux.

It runs 20 epochs at batch 256, or one batch of 50-megapixel photos.
"""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import harness
import large_photos
import torch  # noqa: F401

import ofpipe


def epochs(loader: ofpipe.ImageLoader) -> Iterator[str]:
    for epoch in range(1, 21):
        for step, _ in enumerate(loader):
            if step % 8 == 4:
                time.sleep(0.3)  # a slow training step, so that the prefetch queue fills
        yield f"epoch {epoch}"


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--backend", default="native")
    parser.add_argument("--huge", action="store_true", help="the 50-megapixel photos")
    parser.set_defaults(batch_size=256)
    args = parser.parse_args()
    base = harness.megabytes("VmRSS")
    with contextlib.ExitStack() as stack:
        photos = stack.enter_context(harness.prepared(args.photos))
        if args.huge:
            photos = stack.enter_context(
                large_photos.made(large_photos.mosaic, photos, (8660, 5774), 2)
            )
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak of making the data
        loader = ofpipe.ImageLoader(
            photos.indexed,
            args.batch_size,
            backend=args.backend,
            num_threads=args.threads,
            subset=range(args.batch_size) if args.huge else None,
        )
        for name in (
            (f"a batch of {len(images)}" for images, _ in loader) if args.huge else epochs(loader)
        ):
            now, peak = harness.megabytes("VmRSS") - base, harness.megabytes("VmHWM") - base
            print(f"{name}: {now:.0f} MB, peak {peak:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
