"""Times each back end on a device, beside a plain DALI pipeline and torchvision's nvJPEG."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import harness
import peers
import torch

import ofpipe
from ofpipe._backends.cuda.backend import ON_HOST
from ofpipe._backends.image_files.jpeg_markers import is_whole_baseline


class NotItsOwnWorkError(Exception):
    pass


def require_own_work(loader: ofpipe.ImageLoader, backend: str) -> None:
    """Fails if a later back end did the work, whose rate would pass for this one's."""
    stats = loader.stats
    if loader.backend != backend or 10 * stats.fallback_images > stats.images:
        raise NotItsOwnWorkError(
            f"{backend} left {stats.fallback_images} of {stats.images} images to other back ends: "
            f"{stats.slow_images}; now {loader.backend} decodes, because {loader.backend_reason}"
        )


def own_batches(loader: ofpipe.ImageLoader, backend: str) -> Iterator[int]:
    for number, size in enumerate(harness.endless(loader)):
        if number % 32 == 4:
            require_own_work(loader, backend)
        yield size


def baseline_numbers(photos: harness.Photos) -> list[int]:
    """Returns the numbers of the photos that a GPU can decode."""
    takes = {file: is_whole_baseline(Path(file).read_bytes()) for file in set(photos.files)}
    return [number for number, file in enumerate(photos.files) if takes[file]]


def runnable(contenders: dict[str, harness.Contender]) -> dict[str, harness.Contender]:
    running = {}
    for name, contender in contenders.items():
        try:
            next(contender())
            running[name] = contender
        except (ImportError, RuntimeError) as error:
            print(f"{name} is left out: {error}")
    return running


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--device", default="cuda")
    parser.set_defaults(threads=None, batch_size=None, rounds=3, seconds=1)
    args = parser.parse_args()
    os.environ[ON_HOST] = "1"  # which counts only with --device cpu
    on_gpu = args.device != "cpu"
    threads, batch_size = (
        args.threads or (16 if on_gpu else 2),
        args.batch_size or (256 if on_gpu else 16),
    )
    print(torch.cuda.get_device_name() if on_gpu else "CPU", f"with {threads} threads")

    # Long epochs, since a GPU takes 5,000 images in a twentieth of a second.
    with harness.prepared(args.photos, least_epoch=200 * batch_size) as photos:

        def ours(backend: str) -> Iterator[int]:
            options = {"backend": backend, "device": args.device, "num_threads": threads}
            return own_batches(ofpipe.ImageLoader(photos.indexed, batch_size, **options), backend)

        setup = photos, batch_size, threads
        contenders: dict[str, harness.Contender] = {
            "plain DALI": lambda: peers.dali(*setup, device_id=0 if on_gpu else None),
            **{
                f"ofpipe, {name}": partial(ours, name)
                for name in ("cuda", "dali", "native", "pillow")
            },
            "torchvision's decode_jpeg": lambda: peers.torchvision_batches(
                photos, batch_size, args.device
            ),
        }
        contenders = runnable(contenders)
        baselines = dict.fromkeys(contenders.keys() - {"plain DALI"}, "plain DALI")
        harness.print_table(
            harness.alternate(contenders, args.rounds, args.seconds, burst=2),
            baselines,
        )


if __name__ == "__main__":
    main()
