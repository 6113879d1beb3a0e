"""Defines Text, Mask and Boxes, which say in `fields` what a key holds."""

from dataclasses import dataclass, field

from ofpipe._base import checks


def _check_key(name: str, key: object) -> None:
    if not isinstance(key, str):
        raise TypeError(f"{name} must be a str, not {key!r:.80}")


@dataclass(frozen=True)
class Text:
    """Marks a key in `fields` as UTF-8 text, such as a caption. A batch has a list of `str`.

    Args:
        key: It names the field, such as a feature, a column or a WebDataset extension.

    Example:
        images, captions = next(iter(ImageLoader("data/", 64, fields=[Text("txt")])))
    """

    key: str

    def __post_init__(self) -> None:
        _check_key("key", self.key)


@dataclass(frozen=True)
class Mask:
    """Marks a key in `fields` as a mask that follows its image. A batch has int64 `(N, H, W)`.

    The file is a PNG, GIF or TIFF. It gives its indices if it has a palette, and else its values.

    Args:
        key: It names the field, such as a feature, a column or a WebDataset extension.
        fill: What padding or a warp adds gets this value, such as the loss's `ignore_index`. By
            default it is 255. Masks in which that is an object, as in those of 0 and 255, need one.
        interpolation: `"nearest"` picks the pixels that torchvision picks for a mask.
            `"nearest-exact"` picks those at the centres, which lie exactly on the image.
        upright: The mask was drawn on the image as EXIF turns it, and not as it is stored.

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
    """Marks a key in `fields` as boxes that follow their image.

    A batch has a list of `{"boxes": float32 (k, 4), "labels": int64 (k,)}`, as torchvision's
    detection models take it: x1, y1, x2, y2 in output pixels, clipped, without the empty ones.

    Args:
        key: It names the field with four numbers for each box, in pixels of the image.
        format: The boxes are stored as `"xyxy"`, `"xywh"` or `"cxcywh"`. By default it is the
            format that the dataset states, and `"xyxy"` where it states none.
        labels: It names the field with an integer for each box. Without it there are no `"labels"`.
        upright: The boxes were drawn on the image as EXIF turns it, and not as it is stored.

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
