"""Takes fields and labels from what lies around an image: its side files, and its folder."""

from array import array
from collections.abc import Sequence
from itertools import islice

from ofpipe._base.errors import DoubtError
from ofpipe._listing.files.archives import Archives
from ofpipe._listing.files.loose import Files
from ofpipe._listing.files.side_files import SAMPLED_TEXTS, YOLO, Note, note_of
from ofpipe._listing.labels import (
    LABEL_KEYS,
    NO_LABEL,
    OTHER_LABELS,
    Label,
    Labels,
    first_of,
    parsed,
)
from ofpipe._listing.manifest import Attached, Manifest
from ofpipe._listing.names import Runs, composed, folder_of, top_of
from ofpipe._listing.options import BY_FOLDER, ListingOptions

TOP_FOLDERS = "the top folders"  # as the origin of labels


def _note(files: Files, member: int, asked: str | None, any_text: bool = False) -> Note | None:
    if isinstance(files, Archives):  # it was read when it was listed
        return files.note(member)

    def read() -> bytes:
        return b"" if files.status(member).fault else files.read(member)

    return note_of(files.names[member], read, asked, any_text)


def has_yolo_text(manifest: Manifest) -> bool:
    if isinstance(manifest.files, Archives):
        return YOLO in manifest.files.notes
    texts = (member for name, member in manifest.others.items() if name.endswith(".txt"))
    return YOLO in (_note(manifest.files, m, None, True) for m in islice(texts, SAMPLED_TEXTS))


def attach_side_files(manifest: Manifest, endings: Sequence[str]) -> None:
    """Makes x.txt or x.jpg.txt beside x.jpg a field `txt`, however few images have one."""
    folders, sides = {folder for folder, _ in manifest.folders}, dict[str, dict[str, str]]()
    for name in manifest.others:
        stem, _, ending = name.rpartition(".")
        if ending.lower() in endings and folder_of(name) in folders:
            sides.setdefault(stem, {})[ending.lower()] = name
    numbers, triples, others = dict[str, int](), array("q"), dict(manifest.others)
    for row, image in enumerate(manifest.names if sides else ()):
        found = sides.get(image, {}) | sides.get(image.rpartition(".")[0], {})
        for ending, name in found.items():
            triples.extend((row, numbers.setdefault(ending, len(numbers)), others[name]))
            manifest.others.pop(name, None)
    if triples:
        manifest.attached.append(Attached.of(manifest.files, list(numbers), triples))


def labels_by_side_files(manifest: Manifest, asked: str | None) -> Labels | None:
    """Reads them from members such as x.cls, or from a field of x.json."""
    texts: dict[str, list[str]] = {}  # by key
    for files, _, rows, _, members in manifest.attached:
        for row, member in zip(rows.tolist(), members.tolist(), strict=True):
            if (note := _note(files, member, asked)) and note != YOLO:
                if note[0] not in texts:
                    texts[note[0]] = [""] * len(manifest)
                texts[note[0]][row] = note[1]
                if len(texts) > len(LABEL_KEYS):
                    raise manifest.error(row, f"its labels have many keys; {OTHER_LABELS}")
    if asked is not None and not texts:
        raise manifest.error(0, f"no sample has a member or JSON field {asked!r:.80}")
    origins = {k: f"the {k} files" if k[0] == "." else f"the JSON field {k!r:.80}" for k in texts}
    return first_of(
        parsed(Labels.of(texts[k], origins[k]), manifest.error, False) for k in sorted(texts)
    )


def labels_by_folder(runs: Runs, tops: Sequence[str], options: ListingOptions) -> Labels | None:
    """Takes the top folders, as ImageFolder does. `tops` are those that may hold no image."""
    steps = {folder: folder.split("/") for folder, _ in runs if folder}
    if not steps:
        if options.label_key == BY_FOLDER:
            raise DoubtError("the folders are to be the classes, but no image lies in a folder")
        return None
    name_of, origin = {folder: top_of(folder) for folder in steps}, TOP_FOLDERS
    # A list of classes may name the folders further down, as those in north/cat and south/cat.
    given = {*map(composed, options.classes)} if isinstance(options.classes, list) else set()
    levels = list(zip(*steps.values(), strict=False))
    if depth := next((i for i, each in enumerate(levels) if given >= {*map(composed, each)}), 0):
        name_of, origin = dict(zip(steps, levels[depth], strict=True)), "the folders of those names"
    elif options.label_key == BY_FOLDER:
        # What all end in, as cat/images and dog/images do, is no part of a class's name.
        while len({each[-1] for each in steps.values()}) == 1 < min(map(len, steps.values())):
            steps = {folder: each[:-1] for folder, each in steps.items()}
        name_of = {folder: "/".join(each) for folder, each in steps.items()}
        origin, tops = "the folders that hold the images", []
    found = (Label(None, name_of[folder]) if folder else NO_LABEL for folder, _ in runs)
    labels = Labels.of(found, origin, classes=sorted({*tops, *name_of.values()}), are_folders=True)
    labels.codes = labels.codes.repeat([count for _, count in runs])
    return labels
