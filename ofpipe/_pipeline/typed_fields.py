"""Fields that say what they hold: Text, Mask and Boxes."""

from dataclasses import dataclass, field

from ofpipe._base import checks


def _check_key(name: str, key: object) -> None:
    if not isinstance(key, str):
        raise TypeError(f"{name} must be a str, not {key!r:.80}")


@dataclass(frozen=True)
class Text:
    """For `fields`: UTF-8 text, such as a caption. A batch has a list of `str`.

    Args:
        key: The field's name, such as a feature, a column or a WebDataset extension.

    Example:
        images, captions = next(iter(ImageLoader("data/", 64, fields=[Text("txt")])))
    """

    key: str

    def __post_init__(self) -> None:
        _check_key("key", self.key)


@dataclass(frozen=True)
class Mask:
    """For `fields`: a PNG that goes wherever its image goes. A batch has int64 (N, H, W).

    The values are the file's own: indices where it has a palette, else its 8 or 16 bits.

    Args:
        fill: The value of what padding or a warp adds, such as the loss's `ignore_index`. By
            default it is 255. Masks in which that is an object, as in those of 0 and 255, need one.
        interpolation: "nearest" picks the pixels that torchvision picks for a mask.
            "nearest-exact" picks those at the centres, which lie exactly on the image.
        upright: It was drawn on the image as EXIF turns it, and not on the image as it is stored.
        key: The field's name, such as a feature, a column or a WebDataset extension.

    Example:
        images, masks = next(iter(ImageLoader("data/", 8, 512, fields=[Mask("mask")])))
    """

    key: str
    fill: int | None = None
    interpolation: str = "nearest"
    upright: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        _check_key("key", self.key)
        if self.fill is not None:
            checks.settle(self, fill=checks.integer("fill", self.fill, -(2**31), 2**31 - 1))
        checks.choice("interpolation", self.interpolation, ["nearest", "nearest-exact"])
        checks.flag("upright", self.upright)


@dataclass(frozen=True)
class Boxes:
    """For `fields`: boxes that go wherever their image goes.

    A batch has a list of `{"boxes": float32 (k, 4), "labels": int64 (k,)}`, as torchvision's
    detection models take it: x1, y1, x2, y2 in output pixels, clipped, without the empty ones.

    Args:
        key: The feature with four numbers for each box, in pixels of the image.
        format: How they are stored: "xyxy", "xywh" or "cxcywh". By default it is the format that
            the dataset states, and "xyxy" where it states none.
        labels: The feature with an integer for each box. Without it there are no "labels".
        upright: They were drawn on the image as EXIF turns it, and not on it as it is stored.

    Example:
        ImageLoader("data/", 8, 512, fields=[Boxes("bbox", "xywh", labels="category")])
    """

    key: str
    format: str | None = None
    labels: str | None = None
    upright: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        _check_key("key", self.key)
        if self.labels is not None:
            _check_key("labels", self.labels)
        checks.flag("upright", self.upright)
        name = getattr(self.format, "value", self.format)  # of torchvision's BoundingBoxFormat
        name = name.lower() if isinstance(name, str) else name
        if name is not None:
            checks.settle(self, format=checks.choice("format", name, ["xyxy", "xywh", "cxcywh"]))

    @property
    def _keys(self) -> list[str]:
        return [self.key] if self.labels is None else [self.key, self.labels]
