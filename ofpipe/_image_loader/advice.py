"""Answers what people and trainers bring to an ImageLoader from torch's loader."""

import difflib
import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

from torch.utils.data import Dataset

P = ParamSpec("P")

_NO_PROCESSES = "it has threads, and no worker processes"
_INSTEAD = {
    "dataset": "its first argument is data, a path; ofpipe.DataLoader takes torch's datasets",
    "num_workers": "pass num_threads, or leave it out to take all cores",
    "pin_memory": "pass device='cuda', and the batches arrive on the GPU",
    "pin_memory_device": "pass device='cuda', and the batches arrive on the GPU",
    "collate_fn": "batch_transform gets each finished batch, and fields says what a batch holds",
    "target_transform": "batch_transform gets each finished batch, with its labels",
    "prefetch_factor": "pass prefetch, the number of batches that are made ahead",
    "generator": "pass seed",
    "batch_sampler": "pass sampler or buckets, or take ofpipe.DataLoader",
    "in_order": "its batches always come in order",
    **{
        name: f"give it ofpipe.InPlaceDataset(data, {name}=...) as its data"
        for name in ("root", "labels", "label_key", "masks", "boxes")
    },
    **dict.fromkeys(
        ("input_size", "img_size", "crop_pct", "crop_mode"),
        "pass all of timm's settings as data_config=timm.data.resolve_model_data_config(model)",
    ),
    "image_size": "pass size",
    "timeout": "ofpipe.DataLoader has one",
    "persistent_workers": _NO_PROCESSES,
    "worker_init_fn": _NO_PROCESSES,
    "multiprocessing_context": _NO_PROCESSES,
}
NOT_FOR_SKIPPING = (
    "an ImageLoader cannot be rebuilt as torch's loader, as Accelerate's skip_first_batches does. "
    "Resume it with its own state_dict and load_state_dict, or take ofpipe.DataLoader"
)


def with_advice(init: Callable[P, None]) -> Callable[P, None]:
    known = list(inspect.signature(init).parameters)

    @wraps(init)
    def checked(*arguments: P.args, **options: P.kwargs) -> None:
        for name in options:
            if name not in known:
                similar = [
                    f"did you mean {each}?" for each in difflib.get_close_matches(name, known)
                ]
                advice = _INSTEAD.get(name) or [*similar, "docs/loader.md lists them"][0]
                raise TypeError(f"ImageLoader has no argument {name!r:.80}: {advice}")
        init(*arguments, **options)

    return checked


def check_data(data: Any) -> None:
    if isinstance(data, Dataset):
        raise TypeError(
            f"ImageLoader takes paths, not a {type(data).__name__}: pass that to ofpipe.DataLoader"
        )
