"""States the training recipes of `preview` and `bench` as arguments of ImageLoader."""

from typing import Any

from ofpipe import augment
from ofpipe._image_loader.views import View

_MEAN_COLOR = (124, 116, 104)


def recipe_options(name: str, size: int) -> dict[str, Any]:
    """Returns all of a recipe's arguments except `mix`."""
    if name == "dino":
        views = [
            _dino_view(size, 1, (0.4, 1), blur=1, solarize=0),
            _dino_view(size, 1, (0.4, 1), blur=0.1, solarize=0.2),
            _dino_view(max(size * 96 // 224, 1), 8, (0.05, 0.4), blur=0.5, solarize=0),
        ]
        return {"views": views, "interpolation": "bicubic"}
    steps = {
        "plain": [],
        "trivial": [
            augment.TrivialAugmentWide(interpolation="bilinear"),
            augment.RandomErasing(0.1),
        ],
        "deit": [
            augment.TimmRandAugment("rand-m9-mstd0.5-inc1", "bicubic", _MEAN_COLOR),
            augment.RandomErasing(0.25, (0.02, 1 / 3), (0.3, 1 / 0.3), "random"),
        ],
        "3-augment": [augment.ThreeAugment()],
    }
    interpolation = "bilinear" if name in ("plain", "trivial") else "bicubic"
    return {"size": size, "augment": steps[name], "interpolation": interpolation}


def recipe_mix(name: str, classes: int) -> Any:
    """Returns the recipe's `mix`, or None if it does not mix."""
    if name in ("plain", "dino"):
        return None
    alpha, smoothing = (0.2, 0.0) if name == "trivial" else (0.8, 0.1)
    labels: dict[str, Any] = {"num_classes": classes, "label_smoothing": smoothing}
    return augment.RandomChoice([augment.MixUp(alpha=alpha, **labels), augment.CutMix(**labels)])


def _dino_view(
    size: int, count: int, area: tuple[float, float], blur: float, solarize: float
) -> View:
    steps = [
        augment.RandomApply([augment.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
        augment.RandomGrayscale(0.2),
        augment.RandomApply([augment.PillowBlur()], blur),
        augment.RandomSolarize(128, solarize),
    ]
    return View(size, count=count, area=area, augment=steps)
