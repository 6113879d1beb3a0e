"""Checks what only a GPU can confirm about DALI. gpu_check.py runs each in its own process:

    checklist.py CHECK PHOTOS DEVICE

A check prints what it measures, and fails where ofpipe would give wrong results. That a dropped
batch stays intact on any stream is among the tests.
"""

import contextlib
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import harness
import numpy as np
import torch
from gpu import require_own_work
from support import ODD, checked_images, decode_windows, jpeg, write_images

import ofpipe
from ofpipe._backends.dali.graph import nvjpeg_version
from ofpipe._base.encoded import EncodedImage
from ofpipe._pipeline.runtime import Runtime
from ofpipe._plan.crops import whole_windows

warnings.filterwarnings("error", "DALI failed")


def dali(device: str, **options: Any) -> Runtime:
    return Runtime(4, "dali", device, ofpipe.DaliOptions(**options))


def odd_windows(
    runtime: Runtime, images: list[EncodedImage], fallbacks: int | None = 0
) -> list[torch.Tensor]:
    """Decodes each upright image, less a margin that starts inside an MCU."""
    margin = np.int32([3, 5, -4, -8])
    batch = decode_windows(runtime, images, lambda sizes: whole_windows(sizes) + margin)
    assert fallbacks in (None, len(batch.fallbacks)), f"left to others: {batch.fallbacks}"
    return [image.cpu() for image in batch.outputs[0].ragged()]


def difference(first: Any, second: Any) -> tuple[float, float]:
    """Returns the largest and the mean difference between two sequences of images."""
    gaps = torch.cat(
        [(a.cpu().float() - b.cpu()).abs().ravel() for a, b in zip(first, second, strict=True)]
    )
    return gaps.max().item(), round(gaps.mean().item(), 3)


def pixels(_: Path, device: str) -> None:
    kinds = ["baseline_444", "baseline_422", "baseline_440", "baseline_420", "gray", "restart_odd"]
    not_for_dali = ["cmyk", "progressive", "png_alpha"]
    kinds += ["exif_6", *not_for_dali]
    print(dali(device).chain.reason)
    print(f"nvJPEG {nvjpeg_version()}; (largest, mean) difference from Pillow")
    for load in 0.0, 1.0:
        for smooth in True, False:
            backend = dali(device, hw_decoder_load=load, jpeg_fancy_upsampling=smooth)
            for kind in kinds:
                files = [path.read_bytes() for path in sorted(ODD.glob(f"{kind}_[ab].*"))]
                images = checked_images(files * 8)
                actual = odd_windows(backend, images, len(images) * (kind in not_for_dali))
                gap = difference(actual, odd_windows(Runtime(0, "pillow"), images))
                print(f"{load=}, {smooth=}, {kind}: {gap}")
                assert gap[1] < 3


def repeatability(_: Path, device: str) -> None:
    images, backend = checked_images([jpeg(200, 150, seed) for seed in range(64)]), dali(device)
    first = odd_windows(backend, images)
    rerun = difference(odd_windows(backend, images), first)
    rebuilt = difference(odd_windows(dali(device), images), first)
    moved = difference(odd_windows(backend, images[::-1]), first[::-1])
    short = difference(odd_windows(backend, images[:5]), first[:5])
    print(f"rerun {rerun}, new pipeline as after a resume {rebuilt}")
    print(f"at another place in the batch {moved}, in a short batch {short}")
    assert rerun[0] == rebuilt[0] == 0
    assert max(moved[1], short[1]) < 3


def resizing(_: Path, device: str) -> None:
    with tempfile.TemporaryDirectory() as data:
        write_images(Path(data), [jpeg(500, 375, seed, "4:4:4", noise=4) for seed in range(24)])

        def batch(backend: str, device: str, **options: Any) -> torch.Tensor:
            loader = ofpipe.ImageLoader(data, 24, seed=1, backend=backend, device=device, **options)
            images = next(iter(loader))[0]
            require_own_work(loader, backend)
            return images

        for name, antialias in [
            ("bilinear", True),
            ("bicubic", True),
            ("nearest", True),
            ("bilinear", False),
        ]:
            for train in True, False:
                options = {
                    "interpolation": name,
                    "antialias": antialias,
                    "train": train,
                    "dtype": torch.uint8,
                }
                gap = difference(
                    batch("dali", device, **options), batch("pillow", "cpu", **options)
                )
                print(f"{name}, antialias {antialias}, train {train}: {gap}")
                assert gap[1] < 2
        gap = difference(batch("dali", device, dtype=torch.float16), batch("dali", device).cpu())
        print(f"float16 against float32: {gap}")
        assert gap[0] < 0.01


def bad_input(_: Path, device: str) -> None:
    """Shows what DALI does with the bad files that our checks keep from it."""
    images, backend = checked_images([jpeg(200, 150, seed) for seed in range(256)]), dali(device)
    expected = odd_windows(backend, images)
    good, before = images[0], used_megabytes(device)
    for name, data in (
        ("bad header", b"\xff\xd8 junk \xff\xd9"),
        ("cut", bytes(good.data[:3000]) + b"\xff\xd9"),
    ):
        bad = good._replace(data=data)
        for _round in range(3):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                odd_windows(backend, [*images[:-1], bad], None)
            start = time.perf_counter()
            assert difference(odd_windows(backend, images), expected)[0] == 0
            rebuilt = time.perf_counter() - start
        grown = used_megabytes(device) - before
        print(
            f"{name}: DALI {'raised' if caught else 'gave pixels'}; "
            f"next batch {rebuilt:.2f} s, {grown:+.0f} MB"
        )


def used_megabytes(device: str) -> float:
    if device == "cpu":
        return harness.megabytes("VmRSS")
    free, total = torch.cuda.mem_get_info()
    return (total - free) / 1e6


@contextlib.contextmanager
def converted(photos: Path) -> Iterator[list[Path]]:
    with harness.prepared(photos) as prepared:
        yield prepared.indexed


def memory(photos: Path, device: str) -> None:
    batch_size = 256 if device == "cuda" else 8
    hints = ofpipe.DaliOptions(preallocate_width_hint=5980, preallocate_height_hint=6430)
    with converted(photos) as data:
        for backend, options in ("dali", None), ("auto", None), ("dali", hints):
            backend = Runtime(0).chain.name if backend == "auto" else backend
            base, used = used_megabytes(device), []
            loader = ofpipe.ImageLoader(
                data,
                batch_size,
                backend=backend,
                device=device,
                dali_options=options,
                subset=range(4 * batch_size),
            )
            for _epoch in range(20):
                for _batch in loader:
                    pass
                used.append(round(used_megabytes(device) - base))
            require_own_work(loader, backend)
            print(f"{backend}, hints {bool(options)}: MB by epoch {used}", flush=True)
            assert max(used[10:]) <= max(used[:10]) + 160  # one more batch in flight, at the most


def devices(photos: Path, device: str) -> None:
    """Runs two ranks that end with a batch in flight, each on its own GPU if there are two."""
    child = """
import sys, ofpipe, torch
rank, device = int(sys.argv[1]), sys.argv[2]
options = dict(backend="dali", device=device, rank=rank, world_size=2)
options["transform"] = lambda image: image  # so that Python's worker threads write too
loader = ofpipe.ImageLoader(sys.argv[3:], 64, **options)
batches = iter(loader)
assert next(batches)[0].device == torch.device(device)
assert loader.stats.fallback_images < 32, loader.stats
if device == "cuda:1":
    assert not torch._C._cuda_hasPrimaryContext(0), "GPU 0 was touched"
"""
    count = torch.cuda.device_count()
    names = ["cpu"] * 2 if device == "cpu" else ["cuda:0", f"cuda:{min(count - 1, 1)}"]
    with converted(photos) as data:
        ranks = [
            subprocess.Popen([sys.executable, "-c", child, str(rank), name, *map(str, data)])
            for rank, name in enumerate(names)
        ]
        statuses = [rank.wait() for rank in ranks]
    print(f"ranks on {names} ended with {statuses}")
    if count < 2:
        print("not checked: that device 1 leaves device 0 untouched, which needs two GPUs")
    assert statuses == [0, 0]


def settings(photos: Path, device: str) -> None:
    """Changes one setting at a time. Smoothing that is much slower has fallen back to the CPU."""
    changes: list[dict[str, Any]] = [{}, {"prefetch": 1}, {"num_threads": 2}, {"num_threads": 16}]
    changes += [{"hw_decoder_load": load} for load in (0, 0.3, 1)]
    changes += [{"jpeg_fancy_upsampling": smooth} for smooth in (True, False)]
    changes += [{"hybrid_huffman_threshold": 0}, {"affine": True}]
    changes += [{"preallocate_width_hint": 5980, "preallocate_height_hint": 6430}]
    with converted(photos) as data:
        for change in changes:
            ours = {key: change[key] for key in change.keys() & {"prefetch", "num_threads"}}
            options = ofpipe.DaliOptions(
                **{key: change[key] for key in change.keys() - ours.keys()}
            )
            loader = ofpipe.ImageLoader(
                data,
                256 if device == "cuda" else 16,
                backend="dali",
                device=device,
                dali_options=options,
                **{"num_threads": 8} | ours,
            )
            batches = harness.endless(loader)
            for _ in range(4):
                next(batches)
            count, start, busy = 0, time.perf_counter(), time.process_time()
            while (elapsed := time.perf_counter() - start) < 1.5:
                count += next(batches)
            require_own_work(loader, "dali")
            cores = (time.process_time() - busy) / elapsed
            print(
                f"{change or 'defaults'}: {count / elapsed:,.0f} img/s on {cores:.1f} cores",
                flush=True,
            )


if __name__ == "__main__":
    checks = [pixels, repeatability, resizing, bad_input, memory, devices, settings]
    {check.__name__: check for check in checks}[sys.argv[1]](Path(sys.argv[2]), sys.argv[3])
