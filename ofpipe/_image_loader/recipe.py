"""Turns a loader's settings for images, fields and mixing into the pipeline's Spec."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from ofpipe._augment.containers import Compose, OnPillow, RandomApply, RandomChoice
from ofpipe._augment.mixes import Mix, MixRules
from ofpipe._augment.program_cache import PositionRange, ProgramCache
from ofpipe._augment.step import Step
from ofpipe._augment.translation import name_of, read
from ofpipe._base.errors import warn
from ofpipe._image_loader.layout import BatchLayout
from ofpipe._image_loader.settings import ImageSettings
from ofpipe._image_loader.views import augment_dry_run, check_followable
from ofpipe._pipeline.mixing import Mixing
from ofpipe._pipeline.spec import Spec
from ofpipe._plan.draws import derive_key


@dataclass
class BatchRecipe:
    """Says how samples become a batch. It reads the user's objects anew for each epoch."""

    images: ImageSettings
    layout: BatchLayout
    mix: Any
    batch_transform: Callable[[Any], Any] | None
    _warned: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        if self.batch_transform is not None and not callable(self.batch_transform):
            raise TypeError(f"batch_transform must be callable, not {self.batch_transform!r:.80}")
        if isinstance(self.mix, list | tuple):
            raise TypeError("mix takes one object: put several into a RandomChoice")
        is_mistake = self._mixes_in_python() and (
            isinstance(self.mix, Step) or None not in _rules_in(read(self.mix))
        )
        if is_mistake:
            raise TypeError(
                "mix must be a MixUp or a CutMix, or a RandomChoice of those with the same "
                f"num_classes and label_smoothing, not {self.mix!r:.200}"
            )

    def check(self) -> None:
        """Raises unless the settings fit each other and the data, and warns once of slow steps."""
        if self.mix is not None:
            self._check_mix()
        for target in self.layout.targets:
            if target.upright and not self.images.apply_exif_orientation:
                raise ValueError(f"{target!r:.200} needs apply_exif_orientation=True")
            for view in self.images.all_views:
                check_followable(view, target)
        for warning in self._warnings():
            if warning not in self._warned:
                self._warned.add(warning)
                warn(warning)

    def _check_mix(self) -> None:
        if self.images.views is not None:
            raise ValueError(
                "mix needs one image of each sample: drop views, or use batch_transform"
            )
        if targets := self.layout.targets:
            raise ValueError(f"{targets[0]!r:.200} cannot follow mix: drop one of them")
        if not self.layout.columns:
            raise ValueError("mix takes its labels from the first of fields, but there is none")
        if mix := self._mix_with_kernel():
            self._class_count(mix[1])

    def _warnings(self) -> Iterator[str]:
        for view in self.images.all_views:
            for step in augment_dry_run(view).callables:
                is_on_pillow = isinstance(step.function, OnPillow)
                gets = "a Pillow image" if is_on_pillow else "a uint8 tensor (3, H, W)"
                yield (
                    f"augment runs {step.name} in Python, which is slow, because {step.reason}. "
                    f"It gets {gets}, and loader.stats shows its cost. {step.advice}"
                ).rstrip(". ")
        if self._mixes_in_python():
            yield (
                f"mix runs {name_of(self.mix)} in Python, which is slow, because ofpipe has no "
                "kernel for it. It gets the images and the labels, and loader.stats shows its cost"
            )

    def specs(self, key: int, ahead: PositionRange) -> Callable[[int], Spec]:
        """Returns a function from a bucket to its Spec, for an epoch with the present settings."""
        images, layout, mix = self.images, self.layout, self._mix_with_kernel()

        @cache
        def spec_of(bucket: int) -> Spec:
            outputs, mixing = images.outputs(bucket, key, ahead, is_mixed=bool(mix)), None
            if mix:
                step, rules = mix
                mixes = ProgramCache(step, outputs[0].final_size, derive_key(key, "mix"), 1, ahead)
                mixing = Mixing(mixes, rules, self._class_count(rules))
            return Spec(
                outputs,
                layout.columns,
                images.apply_exif_orientation,
                needs_whole_samples=layout.image_key in layout.keys,
                mixing=mixing,
                targets=layout.targets,
                to_rgb=images.to_rgb,
            )

        spec_of(0)  # so that the user's objects are read now, and not in a background thread
        return spec_of

    def batch_functions(self) -> dict[str, Callable[[Any], Any]]:
        """Returns the user's functions that each finished batch goes through, by name."""
        mix = self._call_mix if self._mixes_in_python() else None
        functions = {"mix": mix, "batch_transform": self.batch_transform}
        return {name: function for name, function in functions.items() if function is not None}

    def _call_mix(self, batch: Any) -> Any:
        images, labels, *rest = batch if self.layout.names is None else batch.values()
        return self.layout.packed([*self.mix(images, labels), *rest])

    def _mixes_in_python(self) -> bool:
        return self.mix is not None and not self._mix_with_kernel()

    def _mix_with_kernel(self) -> tuple[Step, MixRules] | None:
        if self.mix is None:
            return None
        step = read(self.mix)
        found = _rules_in(step)
        rules = found.pop() if len(found) == 1 else None
        return (step, rules) if rules else None

    def _class_count(self, rules: MixRules) -> int:
        """Returns the length of the mixed labels, and raises unless the first field has labels."""
        label = self.layout.columns[0]
        start = f"mix takes its labels from the first of fields, but {label.key!r:.80}"
        if label.length is None or not label.has_numbers:
            raise ValueError(f"{start} has no fixed count of numbers")
        if label.length > 1:
            if rules.classes not in (None, label.length):
                raise ValueError(
                    f"{start} has {label.length} values, and num_classes is {rules.classes}"
                )
            return label.length
        if not label.has_integers or rules.is_multi_label:
            raise ValueError(f"{start} holds neither a class number nor a value for each class")
        if rules.classes is None:
            raise ValueError("mix needs num_classes, since the labels are class numbers")
        return rules.classes


def _rules_in(step: Step) -> set[MixRules | None]:
    """Returns the rules of the mixes that the step chooses from, with None for any other step."""
    if isinstance(step, Mix):
        return {step._rules()}
    if isinstance(step, RandomChoice) or (
        isinstance(step, RandomApply | Compose) and len(step.transforms) <= 1
    ):
        return {rules for each in step.transforms for rules in _rules_in(each)}
    return {None}
