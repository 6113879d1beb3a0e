"""Turns a timm model's data config into the arguments of an ImageLoader."""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, ParamSpec

from ofpipe._base import checks

P = ParamSpec("P")

_FITS = {"center": "crop", "squash": "squash", "border": "pad"}
_OWN_GEOMETRY = {"crop_fraction", "resize", "scale_jitter"}


def with_data_config(init: Callable[P, None]) -> Callable[P, None]:
    """Fills in what the caller has left out. Only a wrapper can tell that from a default."""
    signature = inspect.signature(init)

    @wraps(init)
    def filled(*arguments: P.args, **options: P.kwargs) -> None:
        if (config := options.get("data_config")) is not None:
            given = signature.bind(*arguments, **options).arguments
            derived = _arguments_of(config, given)
            options.update({name: derived[name] for name in derived.keys() - given.keys()})
        init(*arguments, **options)

    return filled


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
    """Gives the arguments of a View that resize and crop as timm's evaluation does."""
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
