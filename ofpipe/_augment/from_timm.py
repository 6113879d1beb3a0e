"""Translates timm's objects into our steps."""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from ofpipe._augment.containers import Compose, RandomChoice, RandomSample
from ofpipe._augment.erasing import RandomErasing
from ofpipe._augment.mixes import TimmMix
from ofpipe._augment.step import Step
from ofpipe._augment.timm_policies import TimmOperation

POLICY_MODULE = "timm.data.auto_augment"


def _identity(function: Any) -> tuple[Any, ...]:
    """Returns a partial function's parts, since a copy of one does not equal the original."""
    if isinstance(function, partial):
        return function.func, function.args, function.keywords
    return (function,)


def _operation(theirs: Any) -> Step:
    timm, name = sys.modules[POLICY_MODULE], theirs.name
    functions = [_identity(theirs.aug_fn), _identity(theirs.level_fn)]
    usual = [_identity(timm.NAME_TO_OP.get(name)), _identity(timm.LEVEL_TO_ARG.get(name))]
    homes = {function.__module__ for function, *_ in functions if function}
    if functions != usual or homes != {POLICY_MODULE}:  # users also edit timm's tables
        raise ValueError(f"its operation {name!r:.80} is not timm's own")
    if theirs.kwargs.keys() != {"fillcolor", "resample"}:
        raise ValueError(f"it passes {', '.join(theirs.kwargs)} to Pillow")
    fill, resample = theirs.kwargs["fillcolor"], theirs.kwargs["resample"]
    if fill and not isinstance(fill, tuple):  # Pillow takes one number as a packed colour
        raise ValueError(f"its img_mean is no tuple: {fill!r:.80}")
    reach = None
    if name.startswith("Translate"):
        reach = theirs.hparams.get("translate_pct" if name.endswith("Rel") else "translate_const")
    magnitudes = theirs.magnitude, theirs.magnitude_std, theirs.magnitude_max or 10
    interpolations = resample if isinstance(resample, list | tuple) else [resample]
    return TimmOperation(name, theirs.prob, *magnitudes, interpolations, fill, reach)


def _rand_augment(theirs: Any) -> Step:
    if theirs.choice_weights is None:
        return Compose([RandomChoice(list(theirs.ops))] * theirs.num_layers)
    return RandomSample(list(theirs.ops), theirs.num_layers, theirs.choice_weights)


def _erasing(theirs: Any) -> Step:
    return RandomErasing(
        min(max(theirs.probability, 0), 1),
        (theirs.min_area, theirs.max_area),
        sorted(map(math.exp, theirs.log_aspect_ratio)),
        "random" if theirs.per_pixel else "random color" if theirs.rand_color else 0,
        count=(theirs.min_count, theirs.max_count),
    )


def _mixup(theirs: Any) -> Step:
    return TimmMix(
        theirs.mixup_alpha,
        theirs.cutmix_alpha,
        theirs.cutmix_minmax,
        theirs.mix_prob if theirs.mixup_enabled else 0,
        theirs.switch_prob,
        theirs.mode if theirs.mode in ("elem", "pair") else "batch",
        theirs.correct_lam,
        getattr(theirs, "multi_label", False),
        num_classes=theirs.num_classes,
        label_smoothing=theirs.label_smoothing,
    )


READERS: dict[str, Callable[[Any], Step]] = {
    "AugmentOp": _operation,
    "RandAugment": _rand_augment,
    "AutoAugment": lambda theirs: RandomChoice([Compose(list(ops)) for ops in theirs.policy]),
    "RandomErasing": _erasing,
    "Mixup": _mixup,
    "FastCollateMixup": _mixup,
}
