"""Tells what the names of files and folders suggest: images, masks, splits or shards."""

import posixpath
import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import groupby

from PIL import Image

# Each run is a folder, and the number of consecutive samples that lie in it.
FolderRuns = list[tuple[str, int]]

IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .apng .ppm .pgm .pbm .pnm .bmp .dib .gif .tif .tiff .webp "  # noqa: SIM905
    ".avif .jp2 .j2k .jpx .tga .pcx .qoi .sgi .dds".split()
)
# Pillow reads these only with a plugin.
PLUGIN_SUFFIXES = (".heic", ".heif", ".hif", ".jxl", ".dcm", ".exr", ".dng", ".cr2", ".cr3", ".nef")
ARCHIVE_SUFFIX = re.compile(r"\.(tar(\.(gz|bz2|xz))?|tgz|zip)$", re.IGNORECASE)
SPLIT = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?:set)?(?![a-z])")
_SPLIT_FOLDER = re.compile(rf"(images[\W_])?{SPLIT.pattern}[\W_0-9]*(images|set)?")
OTHER_SPLIT = re.compile(r"dev|eval\w*|hold.?out|unlabell?ed|query|gallery", re.IGNORECASE)
_IMAGES = re.compile(
    r"(.*[\W_])?(jpeg_?images|images?|imgs?|img_dir|photos|pictures|frames|jpe?gs?|pngs?|rgb"
    r"|inputs?|data)([\W_]?[0-9]+(bit)?)?"
)
_MASK_WORDS = (
    r"masks?|labels?|annotations?|annots?|ann_dir|gts?|gt_?fine|ground.?truths?|segs?"
    r"|segmentation\w*|trimaps?|depths?|targets?|outputs?"
)
_MASKS = re.compile(rf"(.*[\W_])?({_MASK_WORDS})")
MASK_WORD = re.compile(rf"(?<![a-z])({_MASK_WORDS})(?![a-z])", re.IGNORECASE)
_NUMBERED = re.compile(r"(.*?)([0-9]+)(-of-[0-9]+)?")
_CLASS_WORD = re.compile(r"class|label|categ|digit|grade|level|(^|[\W_])(c|n|id)[\W_]?$")
_SHARD_WORD = re.compile(
    r"(^|[\W_])(shard|part|batch|chunk|split|fold|folder|dir|vol|volume|set|subset|archive|data"
    r"|dataset|images?|imgs?|train|val|test)s?[\W_]?$"
)


def is_image_name(name: str) -> bool:
    dot = name.rfind(".")  # splitext would be a third of the time that a listing takes
    return dot > 0 and name[dot - 1] != "/" and is_image_suffix(name[dot:].lower())


def is_image_suffix(suffix: str) -> bool:
    """Tells whether it is a usual suffix or a plugin's. Pillow's own list has .h5 and .pdf too."""
    if suffix in IMAGE_SUFFIXES:
        return True
    opener = Image.OPEN.get(Image.EXTENSION.get(suffix, ""))
    return opener is not None and not opener[0].__module__.startswith("PIL.")


def is_hidden(path: str) -> bool:
    return "/." in f"/{path}" or "/__MACOSX/" in f"/{path}/"


def stem_of(name: str) -> str:
    """Returns an image's path without its extension, and any other path as it is."""
    return name.rpartition(".")[0] if is_image_name(name) else name


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def top_folder(name: str) -> str:
    return name.partition("/")[0]


def folder_runs(names: Iterable[str]) -> FolderRuns:
    return [(folder, len(list(run))) for folder, run in groupby(map(folder_of, names))]


def wrapper_of(folders: Collection[str]) -> str:
    """Returns the path above the class folders, such as `tar cf a.tar photos/` puts there."""
    common = posixpath.commonpath(list(folders)) if folders else ""
    if len(folders) == 1:  # the only class
        common = posixpath.dirname(common)
    return f"{common}/" if common else ""


def without_wrapper(runs: FolderRuns) -> FolderRuns:
    wrapper = wrapper_of({folder for folder, _ in runs})
    return [(f"{folder}/".removeprefix(wrapper)[:-1], count) for folder, count in runs]


def clean_path(name: str) -> str:
    """Removes needless dots and slashes. The result never leads above its start."""
    return posixpath.normpath(f"/{name}").lstrip("/")


def composed(name: str) -> str:
    """Returns the name in NFC, since macOS writes an accented letter as two characters."""
    return unicodedata.normalize("NFC", name)


def natural_order(name: str) -> list[str | int]:
    """Returns a key for sorting that puts 2 before 10."""
    return [int(p) if i % 2 else p for i, p in enumerate(re.split(r"([0-9]{1,30})", name))]


def in_words(name: str) -> str:
    """Returns the name in lower case, with the words of trainA or PNGImages set apart."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", "_", name).lower()


def split_of(name: str) -> str | None:
    """Tells which of train, val and test the name speaks of, by its last such word."""
    return next(reversed(SPLIT.findall(in_words(name))), None)


def is_image_folder(name: str) -> bool:
    """Tells whether it is named for holding images, as `images` and `train2017` are."""
    words = in_words(name)
    is_split = split_of(name) and len(re.findall(r"[a-z]+", words)) <= 2
    return bool(_IMAGES.fullmatch(words) or (is_split and not is_mask_folder(name)))


@lru_cache(maxsize=1024)
def split_of_folder(folder: str) -> str | None:
    """Tells which split a path such as images/val or val/images leads to."""
    steps = map(in_words, reversed(folder.rstrip("/").split("/")[-2:]))
    return next((match[2] for match in map(_SPLIT_FOLDER.fullmatch, steps) if match), None)


def is_mask_folder(name: str) -> bool:
    return bool(_MASKS.fullmatch(in_words(name)))


def numbered_prefix(names: Collection[str]) -> str | None:
    """Returns the text that all names have before their number, unless it is a word for a class."""
    prefixes = {match and match[1] for match in map(_NUMBERED.fullmatch, map(str.lower, names))}
    prefix = prefixes.pop() if len(prefixes) == 1 and len(names) > 1 else None
    return None if prefix is None or _CLASS_WORD.search(prefix) else prefix


def are_shard_names(stems: Collection[str]) -> bool:
    """Tells whether archives are numbered as shards, as train-01 is and formula1 is not."""
    if (prefix := numbered_prefix(stems)) is None:
        return False
    return not re.search("[a-z]{3}$", prefix) or bool(_SHARD_WORD.search(prefix))


def is_training_set_of(name: str, other: str) -> bool:
    """Tells whether the name is as train2017 is to val2017, or train.csv to test.csv."""
    is_alike = SPLIT.sub("/", in_words(name)) == SPLIT.sub("/", in_words(other))
    return is_alike and split_of(name) == "train" != split_of(other)
