"""Completes ImageLoader's arguments from a timm config, and answers those of torch's loader."""

import difflib
import inspect
import math
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, NoReturn, ParamSpec

from ofpipe._base import checks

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
_FITS = {"center": "crop", "squash": "squash", "border": "pad"}
_OWN_GEOMETRY = {"crop_fraction", "resize", "scale_jitter"}


class NoTimeout:
    """Serves as an ImageLoader's `timeout`, so that no torch loader is built from its attributes.

    Accelerate's skip_first_batches tries that, and torch first checks whether `timeout < 0`.
    """

    def __lt__(self, other: object) -> NoReturn:
        raise TypeError(
            "an ImageLoader cannot be rebuilt as torch's loader, as Accelerate's "
            "skip_first_batches does. Resume it with its own state_dict and load_state_dict, or "
            "take ofpipe.DataLoader"
        )


def with_completed_arguments(init: Callable[P, None]) -> Callable[P, None]:
    """Wraps `__init__`, which itself sees no unknown argument, nor which ones were left out."""
    signature = inspect.signature(init)

    @wraps(init)
    def completed(*arguments: P.args, **options: P.kwargs) -> None:
        for name in options:
            if name not in signature.parameters:
                similar = difflib.get_close_matches(name, list(signature.parameters))
                guess = f"did you mean {similar[0]}?" if similar else "docs/loader.md lists them"
                advice = _INSTEAD.get(name, guess)
                raise TypeError(f"ImageLoader has no argument {name!r:.80}: {advice}")
        if (config := options.get("data_config")) is not None:
            given = signature.bind(*arguments, **options).arguments
            derived = _arguments_of(config, given)
            options.update({name: derived[name] for name in derived.keys() - given.keys()})
        init(*arguments, **options)

    return completed


def _arguments_of(config: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    needed = "input_size", "interpolation", "mean", "std"
    if not isinstance(config, Mapping) or not all(key in config for key in needed):
        raise TypeError(
            f"data_config must be a dict with {', '.join(needed)}, as "
            f"timm.data.resolve_model_data_config(model) gives it, not {config!r:.80}"
        )
    channels, *size = checks.finite_numbers("input_size", config["input_size"], [3])
    if channels not in (1, 3):
        raise ValueError(f"the model takes {channels:g} channels, and ImageLoader gives 1 or 3")
    found = {key: config[key] for key in needed[1:]}
    found["color"] = "GRAY" if channels == 1 else "RGB"
    if given.get("views") is not None or given.get("buckets") is not None:
        return found
    found["size"] = checks.height_and_width("size", given.get("size", tuple(map(int, size))))
    if given.get("train", True) or _OWN_GEOMETRY & given.keys():
        return found
    return found | framing(config, found["size"])


def framing(config: Mapping[str, Any], size: Any) -> dict[str, Any]:
    """Returns the arguments of a View that resize and crop as timm's evaluation does."""
    size = checks.height_and_width("size", size)
    (fraction,) = checks.finite_numbers("crop_pct", config.get("crop_pct") or 0.875, [1])
    mode = checks.choice("crop_mode", config.get("crop_mode") or "center", _FITS)
    frame = tuple(math.floor(side / fraction) for side in size)
    is_oblong = mode == "center" and len(set(frame)) > 1  # timm then rounds otherwise
    found: dict[str, Any] = {"resize": frame, "fit": "cover" if is_oblong else _FITS[mode]}
    if mode == "border":
        levels = [round(255 * value) for value in config["mean"]]
        found["pad_color"] = levels[0] if len(levels) == 1 else tuple(levels)
    return found
