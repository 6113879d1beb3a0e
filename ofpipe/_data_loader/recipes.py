"""Recipe: a dataset's transform, divided between the decoder, the kernels and Python.

    geometry -> steps -> to float, normalizing -> erasing -> tail

Each of the user's steps goes as far to the left as gives the same result, and none overtakes
another unless their order makes no difference.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from ofpipe._augment import frames
from ofpipe._augment.colors import Grayscale
from ofpipe._augment.containers import Compose, Container, InPython
from ofpipe._augment.erasing import RandomErasing
from ofpipe._augment.reading import all_steps, library_name, name_of, read
from ofpipe._augment.schedule import outline
from ofpipe._augment.step import Step
from ofpipe._backends.formats import STORED_AS, PixelFormat
from ofpipe._base import checks
from ofpipe._data_loader import geometry as geometries
from ofpipe._data_loader.forms import Form, InPlace
from ofpipe._data_loader.geometry import Geometry, filters_for
from ofpipe._data_loader.turns import shareable
from ofpipe._plan.programs import Kind

_CHANGE_THE_FORM = {*geometries.READERS, "FiveCrop", "TenCrop", "ToPILImage", "ToNumpy"}
_FLIPS = frames.RandomHorizontalFlip, frames.RandomVerticalFlip


@dataclass(frozen=True)
class Recipe:
    geometry: Geometry = field(default_factory=Geometry)
    steps: tuple[Step, ...] = ()
    format: PixelFormat = field(default_factory=lambda: PixelFormat(channels_last=False))
    form: Form = field(default_factory=Form)  # of what the tail gets
    tail: tuple[Callable[[Any], Any], ...] = ()
    doubts: tuple[str, ...] = ()  # what runs in Python, and why

    @property
    def step(self) -> Step | None:
        fill = self.geometry.fill
        steps = self.steps if fill is None else (frames.Margins(fill), *self.steps)
        return Compose(steps) if steps else None

    @property
    def obstacle(self) -> str | None:
        """Why processes would serve better than our threads: Python has whole photos to work on."""
        if self.tail and self.geometry.keeps_size:
            return f"{self.doubts[-1]}, and no crop or resize stands before it"
        if self.form.kind == "pillow" and self.geometry.keeps_size:
            return "the dataset's transform neither crops, resizes nor makes a tensor"
        return None

    @property
    def has_erased(self) -> bool:
        return any(isinstance(each, RandomErasing) for each in all_steps(Compose(self.steps)))


def read_recipe(transform: Any, form: Form, form_changers: Sequence[Any] = ()) -> Recipe:
    """`form_changers` are steps that were seen to return something else than they got."""
    recipe, whole = Recipe(form=form), list(_flattened(transform))
    complete = recipe, 0  # the last that the pipeline can make
    for number, theirs in enumerate(whole):
        try:
            if any(theirs is each for each in form_changers):
                raise ValueError("it changes the image's type, mode or size")
            recipe = _with(recipe, theirs)
        except (ValueError, TypeError, AttributeError) as error:
            return _with_tail(complete[0], whole[complete[1] :], theirs, str(error))
        if recipe.geometry.fill is None or recipe.geometry.size:
            complete = recipe, number + 1
    if complete[1] < len(whole):
        why = "it pads images that differ in size"
        return _with_tail(complete[0], whole[complete[1] :], whole[complete[1]], why)
    return recipe


def all_in_python(transform: Any, form: Form) -> Recipe:
    """For an image that does not fit its recipe's geometry."""
    return Recipe(form=form, tail=tuple(map(shareable, _flattened(transform))))


def _flattened(transform: Any) -> Iterator[Any]:
    name = library_name(transform)
    if name in ("Compose", "Sequential"):
        for each in transform.transforms if name == "Compose" else transform:
            yield from _flattened(each)
    elif transform is not None and name != "Identity":
        yield transform


def _with_tail(recipe: Recipe, tail: list[Any], culprit: Any, why: str) -> Recipe:
    which = "runs" if len(tail) == 1 else "and the steps after it run"
    about = "" if culprit is tail[0] else f"of {name_of(culprit)}: "
    doubt = f"{name_of(tail[0])} {which} in Python, because {about}{why}"
    return replace(recipe, tail=tuple(map(shareable, tail)), doubts=(*recipe.doubts, doubt))


def _with(recipe: Recipe, theirs: Any) -> Recipe:
    """Raises why that step cannot join."""
    name = library_name(theirs)
    if reader := _READERS.get(name):
        if recipe.has_erased and name != "ToPureTensor":
            raise ValueError("it follows erasing")
        return reader(recipe, theirs)
    why = "it follows a step that changes colours or positions"
    if not recipe.steps:
        try:
            filters = partial(filters_for, recipe.form.kind)
            if geometry := geometries.with_move(recipe.geometry, theirs, filters):
                # Padding is filled in before normalizing, also where an earlier step has some.
                alone = geometries.with_move(replace(recipe.geometry, fill=None), theirs, filters)
                if not recipe.form.has_bytes and alone and alone.fill is not None:
                    raise ValueError("it may pad a tensor of floats")
                return replace(recipe, geometry=geometry)
            why = "the images differ in size at that point"
        except ValueError as error:
            why = str(error)
    if name in _CHANGE_THE_FORM:
        raise ValueError(why if name in geometries.READERS else "ofpipe has no kernel for it")
    step = read(theirs)
    if recipe.geometry.size is None:
        raise ValueError(step.reason if isinstance(step, InPython) else why)
    if recipe.form.has_bytes:
        return _with_step(recipe, *_on_bytes(step, theirs, recipe.form))
    _check_on_floats(step, recipe)
    return _with_step(recipe, step, [])


def _with_step(recipe: Recipe, step: Step, doubts: list[str]) -> Recipe:
    assert recipe.geometry.size
    steps = *recipe.steps, step
    if Kind.MIX in outline(Compose(steps), recipe.geometry.size).kinds:
        raise ValueError("it works on whole batches")
    return replace(recipe, steps=steps, doubts=(*recipe.doubts, *doubts))


def _on_bytes(step: Step, theirs: Any, form: Form) -> tuple[Step, list[str]]:
    """Also gives the doubts."""
    for each in all_steps(step):
        if isinstance(each, Grayscale) and each.num_output_channels != form.channels:
            raise ValueError("it may change the number of channels")
        if isinstance(each, RandomErasing):
            step = InPython(theirs, name_of(theirs), "it erases before normalizing", given=theirs)
    unknown = [each for each in all_steps(step) if isinstance(each, InPython)]
    doubts = [f"{each.name} runs in Python, because {each.reason}" for each in unknown]
    return _guarded(step, form, theirs), doubts


def _guarded(step: Step, form: Form, within: Any) -> Step:
    if isinstance(step, InPython):
        return InPython(InPlace(shareable(step.given), form, within), step.name)
    if isinstance(step, Container):
        return replace(step, transforms=[_guarded(each, form, within) for each in step.transforms])
    return step


def _check_on_floats(step: Step, recipe: Recipe) -> None:
    """The kernels work on bytes, so only what commutes with normalizing can stand after it."""
    if isinstance(step, InPython):
        raise ValueError(step.reason)
    if isinstance(step, _FLIPS) and not recipe.has_erased:
        return
    if not all(isinstance(each, Container | RandomErasing) for each in all_steps(step)):
        raise ValueError("it works on floats: put it before the step that makes them")


def _as_tensor(recipe: Recipe, theirs: Any = None) -> Recipe:
    if recipe.form.kind != "pillow":
        raise ValueError("it gets a tensor")
    return replace(recipe, form=replace(recipe.form, kind="uint8"))


def _to_tensor(recipe: Recipe, theirs: Any) -> Recipe:
    if not type(theirs).__module__.startswith("torchvision"):  # timm's does not scale
        return _as_dtype(_as_tensor(recipe), theirs.dtype, scales=False)
    return _as_dtype(_as_tensor(recipe), torch.get_default_dtype(), scales=True)


def _maybe_to_tensor(recipe: Recipe, theirs: Any) -> Recipe:
    if recipe.form.kind != "pillow":
        return recipe
    return _as_dtype(_as_tensor(recipe), torch.get_default_dtype(), scales=True)


def _maybe_as_tensor(recipe: Recipe, theirs: Any) -> Recipe:
    return _as_tensor(recipe) if recipe.form.kind == "pillow" else recipe


def _as_tv_tensor(is_wanted: bool, recipe: Recipe, theirs: Any) -> Recipe:
    recipe = _maybe_as_tensor(recipe, theirs) if is_wanted else recipe
    return replace(recipe, form=replace(recipe.form, is_tv_tensor=is_wanted))


def _to_dtype(recipe: Recipe, theirs: Any) -> Recipe:
    if not isinstance(theirs.dtype, torch.dtype):
        raise ValueError("it has a dtype for each type")
    return _as_dtype(recipe, theirs.dtype, getattr(theirs, "scale", True))


def _as_dtype(recipe: Recipe, dtype: torch.dtype, scales: bool) -> Recipe:
    old, new = recipe.form.kind, str(dtype).removeprefix("torch.")
    if old == new:
        return recipe
    if old not in ("uint8", "float32") or new == "uint8" or new not in STORED_AS:
        raise ValueError(f"it converts from {old} to {new}")
    scale = (1 / 255,) * 3 if scales and old == "uint8" else recipe.format.scale
    pixel_format = replace(recipe.format, dtype=new, scale=scale)
    return replace(recipe, format=pixel_format, form=replace(recipe.form, kind=new))


def _normalize(recipe: Recipe, theirs: Any) -> Recipe:
    if recipe.form.kind != "float32":
        raise ValueError(f"it gets {recipe.form.kind}, not float32")
    mean, std = (
        np.array(checks.finite_numbers(name, values, [1, recipe.form.channels]))
        for name, values in [("mean", theirs.mean), ("std", theirs.std)]
    )
    if not std.all():
        raise ValueError("its std is 0")
    scale, bias = recipe.format.scale / std, (recipe.format.bias - mean) / std
    pixel_format = replace(recipe.format, scale=tuple(scale.tolist()), bias=tuple(bias.tolist()))
    return replace(recipe, format=pixel_format)


def _grayscale(recipe: Recipe, theirs: Any) -> Recipe:
    if not recipe.form.has_bytes:
        raise ValueError("it works on floats: put it before the step that makes them")
    if recipe.form.kind != "pillow" and recipe.form.channels == 1:
        raise ValueError("torchvision's two APIs differ on a tensor that is gray already")
    step = Grayscale(theirs.num_output_channels)
    recipe = replace(recipe, form=replace(recipe.form, channels=step.num_output_channels))
    if not (recipe.steps or recipe.geometry.resamplings or recipe.geometry.fill is not None):
        return replace(recipe, format=replace(recipe.format, gray_from_rgb=True))
    if recipe.geometry.size is None:
        raise ValueError("the images differ in size at that point")
    return _with_step(recipe, step, [])


def _rgb(recipe: Recipe, theirs: Any) -> Recipe:
    if recipe.form.channels == 1 and not recipe.form.has_bytes:
        raise ValueError("it works on floats: put it before the step that makes them")
    return replace(recipe, form=replace(recipe.form, channels=3))


def _classification_preset(recipe: Recipe, theirs: Any) -> Recipe:
    """What `weights.transforms()` gives."""
    if recipe.steps or not recipe.form.has_bytes:
        raise ValueError("it is not the first step")
    resamplings = filters_for(recipe.form.kind, theirs.interpolation, theirs.antialias)
    geometry = geometries.resized(recipe.geometry, theirs.resize_size, None, resamplings)
    recipe = replace(recipe, geometry=geometries.center_cropped(geometry, theirs.crop_size))
    recipe = _as_tv_tensor(False, _maybe_as_tensor(recipe, theirs), theirs)
    return _normalize(_as_dtype(recipe, torch.float32, scales=True), theirs)


_READERS: dict[str, Callable[[Recipe, Any], Recipe]] = {
    "ToTensor": _to_tensor,
    "MaybeToTensor": _maybe_to_tensor,
    "PILToTensor": _as_tensor,
    "MaybePILToTensor": _maybe_as_tensor,
    "ToImage": partial(_as_tv_tensor, True),
    "ToPureTensor": partial(_as_tv_tensor, False),
    "ToDtype": _to_dtype,
    "ConvertImageDtype": _to_dtype,
    "Normalize": _normalize,
    "Grayscale": _grayscale,
    "RGB": _rgb,
    "ImageClassification": _classification_preset,
}
