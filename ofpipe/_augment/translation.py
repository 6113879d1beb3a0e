"""Turns what a user passes as `augment` into our steps, without importing torchvision or timm."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ofpipe._augment import from_timm, from_torchvision
from ofpipe._augment.containers import Compose, Container, InPython, OnPillow
from ofpipe._augment.step import ChangingSizeError, Step

_READERS: dict[str, dict[str, Callable[[Any], Step]]] = {
    "torchvision.transforms.": from_torchvision.READERS,
    "timm.data.": from_timm.READERS,
    "torch.nn.modules.": {
        "Sequential": lambda theirs: Compose(list(theirs)),
        "Identity": lambda _: Compose([]),
    },
}
_TENSORS_ONLY = ("MixUp", "CutMix", "Mixup", "Sequential", "Identity")
_LOADERS_OWN = {
    *("RandomResizedCrop", "RandomResizedCropAndInterpolation", "Resize", "Normalize"),
    *("ToTensor", "MaybeToTensor", "PILToTensor", "ToImage", "ToDtype", "ConvertImageDtype"),
}


def read(given: Any) -> Step:
    """Returns our step for a transform or a list of them. What has no kernel runs in Python."""
    is_list = isinstance(given, list | tuple) or _library_name(given) == "ModuleList"
    step = Compose(list(given)) if is_list else _read_one(given)
    if isinstance(step, Container):
        return replace(step, transforms=[read(each) for each in step.transforms])
    return step


def _read_one(given: Any) -> Step:
    if isinstance(given, Step):
        return given
    if isinstance(given, type) or not callable(given):
        raise TypeError(f"a step must be a transform or a function of an image, not {given!r:.80}")
    kind, name = type(given), name_of(given)
    parent = next((base.__name__ for base in kind.__mro__ if _reader_of(base)), None)
    is_timms = any(base.__module__ == from_timm.POLICY_MODULE for base in kind.__mro__)
    if reader := _reader_of(kind):
        try:
            if change := _change_in(given):
                raise ValueError(change)
            return reader(given)
        except ChangingSizeError:
            raise
        except (ValueError, TypeError, AttributeError) as error:
            reason = f"a setting is not covered ({error})"
            takes_pillow = name not in _TENSORS_ONLY
    else:
        reason = f"it is a subclass of {parent}" if parent else "ofpipe has no kernel for it"
        takes_pillow = is_timms  # timm's policies take nothing else
    if parent == "RandomErasing":
        raise ValueError(
            f"{name} would run in Python, because {reason}, and so before normalizing, where its "
            "values mean other colours: do that erasing in batch_transform"
        )
    advice = ""
    if _library_name(given) in _LOADERS_OWN:
        advice = "The loader itself crops, resizes, converts and normalizes, so leave that step out"
    elif is_timms:
        advice = "It draws from Python's and NumPy's global generators, so a run does not repeat"
    return InPython(OnPillow(given) if takes_pillow else given, name, reason, advice)


def _reader_of(kind: type) -> Callable[[Any], Step] | None:
    for package, readers in _READERS.items():
        if kind.__module__.startswith(package):
            return readers.get(kind.__qualname__)
    return None


def _library_name(given: Any) -> str:
    """Returns the name of its exact type, if it is an unchanged object of a known library."""
    is_known = type(given).__module__.startswith(tuple(_READERS))
    return type(given).__qualname__ if is_known and not _change_in(given) else ""


def _change_in(given: Any) -> str:
    """Says how this object has been made to act otherwise than its class, if it has."""
    own = getattr(given, "__dict__", {})
    if own.get("_forward_hooks") or own.get("_forward_pre_hooks"):
        return "it has hooks"
    replaced = [name for name in own if callable(getattr(type(given), name, None))]
    return f"its method {replaced[0]} has been replaced" if replaced else ""


def name_of(function: Any) -> str:
    if isinstance(function, OnPillow):
        function = function.function
    function = getattr(function, "func", function)  # of a partial
    return str(getattr(function, "__name__", type(function).__name__))
