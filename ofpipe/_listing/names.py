"""What file names say: which files are images or archives, and which split they belong to."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from PIL import Image

Runs = list[tuple[str, int]]  # of names that follow each other in one folder: that, and how many

IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .ppm .pgm .pbm .pnm .bmp .gif .tif .tiff .webp .avif .jp2".split()  # noqa: E501, SIM905
)
# Pillow reads these only with a plugin.
PLUGIN_SUFFIXES = frozenset([".heic", ".heif", ".hif", ".jxl"])
# Rare formats that Pillow reads, and common ones that it does not.
_OTHER_PICTURES = frozenset(
    ".apng .dds .dib .j2k .jpx .pcx .qoi .sgi .tga .arw .cr2 .cr3 .dcm .dng .exr .nef".split()  # noqa: SIM905
)
HIDDEN, NOT_IMAGES = "hidden", "not images"
CAPTIONS = ("txt", "caption")
ARCHIVE_SUFFIX = re.compile(r"\.(tar(\.(gz|bz2|xz))?|tgz|zip)$", re.IGNORECASE)
SPLIT = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")


def is_image_name(name: str) -> bool:
    dot = name.rfind(".")  # splitext would be a third of the time that a listing takes
    return dot > 0 and name[dot - 1] != "/" and is_image_suffix(name[dot:].lower())


def are_images_alike(files: Sequence[str]) -> bool:
    """Whether these files of one folder are images with one extension. It is quick to tell."""
    if not files or not is_image_name(files[0]):
        return False
    return "/".join([*files, ""]).count(f".{files[0].rpartition('.')[2]}/") == len(files)


def is_image_suffix(suffix: str) -> bool:
    """A usual one, or one that a plugin has added. Pillow's own include .h5 and .pdf."""
    if suffix in IMAGE_SUFFIXES:
        return True
    opener = Image.OPEN.get(Image.EXTENSION.get(suffix, ""))
    return opener is not None and not opener[0].__module__.startswith("PIL.")


def unread_pictures(others: Iterable[str]) -> str | None:
    """What to say of the pictures among files that are not taken for images."""
    count, first = 0, ""
    for name in others:
        suffix = name[name.rfind(".") :].lower()
        if suffix in PLUGIN_SUFFIXES or suffix in _OTHER_PICTURES:
            count, first = count + 1, first or name
    if not count:
        return None
    advice = "if Pillow reads them, name them in a list"
    if first.lower().endswith(tuple(PLUGIN_SUFFIXES)):
        advice = (
            "register a Pillow plugin for them first, for HEIC with register_heif_opener() "
            "of pillow_heif, or `ofpipe --plugin pillow_heif.HeifImagePlugin ...`"
        )
    return f"pictures such as {first} are passed over ({count:,} in all): {advice}"


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def stem_of(name: str) -> str:
    """An image's path without its extension."""
    return name.rpartition(".")[0] if is_image_name(name) else name


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def folder_runs(names: Iterable[str]) -> Runs:
    return [(folder, len(list(run))) for folder, run in groupby(map(folder_of, names))]


def plain(name: str) -> str:
    """Without dots and slashes that say nothing, and never above its start."""
    return posixpath.normpath(f"/{name}").lstrip("/")


def in_numeric_order(name: str) -> list[str | int]:
    """A key for sorting that puts 2 before 10."""
    return [int(p) if i % 2 else p for i, p in enumerate(re.split(r"([0-9]{1,30})", name))]


def in_words(name: str) -> str:
    """In lower case, with the words of trainA or PNGImages set apart."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", "_", name).lower()


def splits_in(names: Iterable[str]) -> set[str]:
    """Which of train, val and test the names speak of, each by its last such word."""
    return {found[-1] for name in names if (found := SPLIT.findall(in_words(name)))}
