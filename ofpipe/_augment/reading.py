"""From what a user passes as `augment` to our steps. It imports neither torchvision nor timm."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ofpipe._augment import from_timm, from_torchvision
from ofpipe._augment.containers import Compose, Container, InPython, OnPillow
from ofpipe._augment.step import Step

_READERS: dict[str, dict[str, Callable[[Any], Step]]] = {
    "torchvision.transforms.": from_torchvision.READERS,
    "timm.data.": from_timm.READERS,
    "torch.nn.modules.": {
        "Sequential": lambda theirs: Compose(list(theirs)),
        "Identity": lambda _: Compose([]),
    },
}
_TENSORS_ONLY = ("RandomErasing", "MixUp", "CutMix", "Mixup", "Sequential", "Identity")


def read(given: Any) -> Step:
    """What has no kernel becomes an InPython in its place."""
    step = Compose(given) if isinstance(given, list | tuple) else _read_one(given)
    if isinstance(step, Container):
        return replace(step, transforms=[read(each) for each in step.transforms])
    return step


def _read_one(given: Any) -> Step:
    if isinstance(given, Step):
        return given
    if isinstance(given, type) or not callable(given):
        raise TypeError(f"a step must be a transform or a function of an image, not {given!r:.80}")
    kind, name = type(given), name_of(given)
    if (reader := _reader_of(kind)) is None:
        parent = next((base for base in kind.__mro__ if _reader_of(base)), None)
        reason = (
            f"it is a subclass of {parent.__name__}" if parent else "ofpipe has no kernel for it"
        )
        if any(base.__module__ == from_timm.POLICY_MODULE for base in kind.__mro__):
            given = OnPillow(given)  # these take nothing else
        return InPython(given, name, reason)
    try:
        _check_unchanged(given)
        return reader(given)
    except (ValueError, TypeError, AttributeError) as error:
        function = given if name in _TENSORS_ONLY else OnPillow(given)
        return InPython(function, name, f"a setting is not covered ({error})")


def _reader_of(kind: type) -> Callable[[Any], Step] | None:
    for package, readers in _READERS.items():
        if kind.__module__.startswith(package):
            return readers.get(kind.__qualname__)
    return None


def _check_unchanged(given: Any) -> None:
    own = vars(given)
    if own.get("_forward_hooks") or own.get("_forward_pre_hooks"):
        raise ValueError("it has hooks")
    if replaced := [name for name in own if callable(getattr(type(given), name, None))]:
        raise ValueError(f"its method {replaced[0]} has been replaced")


def name_of(function: Any) -> str:
    if isinstance(function, OnPillow):
        function = function.function
    function = getattr(function, "func", function)  # of a partial
    return str(getattr(function, "__name__", type(function).__name__))
