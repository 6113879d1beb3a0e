"""A list of image files as a source."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ofpipe._base.errors import DataError, DoubtError
from ofpipe._listing import names
from ofpipe._listing.files.beside import labels_by_folder
from ofpipe._listing.files.loose import LooseFiles
from ofpipe._listing.labels import PATH_KEYS, headed, heading, label_keys
from ofpipe._listing.manifest import NONE, Manifest, feature_key
from ofpipe._listing.options import BY_FOLDER, ListingOptions
from ofpipe._listing.tables.json_lines import JsonTable
from ofpipe._listing.tables.label_columns import is_caption, labels_in_columns
from ofpipe._listing.tables.lines import line_error
from ofpipe._listing.tables.roots import NowhereError, Root, choose_root, root_of_masks
from ofpipe._listing.tables.table import Table, is_mask_column
from ofpipe._listing.tables.text_table import PathTest, TextTable
from ofpipe._listing.texts import Texts

LIST = "a list"
JSON_SUFFIXES = (".jsonl", ".ndjson")
LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".lst", *JSON_SUFFIXES)
METADATA_FILES = ("metadata.csv", "metadata.jsonl")  # Hugging Face's lists in a folder of images


def read_table(path: Path, options: ListingOptions, are_images: PathTest) -> Table:
    if path.suffix.lower() in JSON_SUFFIXES:
        return JsonTable(path)
    return TextTable(path, [*filter(None, (options.image_key, options.label_key))], are_images)


def find_files(root: Root, cells: Sequence[str]) -> tuple[Texts, dict[int, str]]:
    """Gives each cell's file, and by row why it has none."""
    faults, whole = dict[int, str](), dict[str, str]()

    def name_of(row: int, cell: str) -> str:
        if (name := root.find(cell)) is None:
            faults[row] = root.fault(cell)
        elif root.kept and whole.setdefault(name, cell) != cell:
            raise DoubtError(f"{whole[name]!r:.200} and {cell!r:.200} both end in {name}")
        return name or cell

    return Texts.of(map(name_of, range(len(cells)), cells)), faults


def files_below(root: Root, found: Texts) -> LooseFiles:
    if b"\0/" in b"\0" + found.content:
        return LooseFiles.of([root.path(name) for name in found])
    return LooseFiles(root.prefix, found)


def list_table(path: Path, options: ListingOptions) -> Manifest:
    def are_images(cells: list[str]) -> bool:
        try:
            return bool(choose_root(path, cells, options.root))
        except DoubtError as error:
            return not isinstance(error, NowhereError)

    table = read_table(path, options, are_images)
    column = table.path_column(options.image_key)
    cells, faults = table.cells(column), dict[int, str]()
    if options.only_classes:
        root, found = Root(path.parent), Texts.of(cells)
    else:
        words = {cell for some in table.some.values() for cell in some}
        root = choose_root(path, cells, options.root, labels=words)
        found, faults = find_files(root, cells)
    kind = LIST if root.folder == path.parent else f"{LIST} of files in {root.folder}"
    manifest = Manifest(kind, found, files_below(root, found), faults=faults)
    manifest.place = partial(_place, path, table.lines, found)
    manifest.passed_over["title or comment lines"] = table.remarks
    files = [t for t in table.file_columns() if t.endswith("_file_name") or is_mask_column(t)]
    others = [title for title in table.some if title not in (column, *files)]
    if not (options.image_key or table.file_columns() or headed(PATH_KEYS, [column])):
        _refuse_other_ids(table, column, others, root)
    for title in [title for title in files if title != column and not options.only_classes]:
        given = options.masks if is_mask_column(title) else None
        if start := root_of_masks(root, cells := table.cells(title), manifest.names, given):
            key = "mask" if given else title.removesuffix("_file_name")
            _attach_column(manifest, key, start, cells)
        elif not is_mask_column(title):  # such as the images' names on another machine
            files.remove(title)
        elif not given:  # whose files else pair by their names
            remedy = "`masks=` names the folder where its paths start"
            raise table.unclear(f"the column {title!r:.80} names no files but the images: {remedy}")
    manifest.fields.append(table.fields([column, *files]))
    if options.own_labels:
        with manifest.labelling():
            _label(manifest, table, others, options)
    return manifest


def _attach_column(manifest: Manifest, key: str, root: Root, cells: Sequence[str]) -> None:
    found, faults = find_files(root, cells)
    manifest.faults |= {i: f"{cells[i]}: {why}" for i, why in faults.items() if cells[i]}
    members = (NONE if row in faults else row for row in range(len(cells)))
    manifest.attach(key, files_below(root, found), members)
    manifest.fields.append(partial(_no_value, feature_key(key)))


def _place(path: Path, lines: Sequence[int], found: Texts, row: int, cause: str) -> DataError:
    return line_error(path, lines[row], cause, found[row])


def _no_value(key: str, row: int) -> dict[str, Any]:
    return {key: []}


def _refuse_other_ids(table: Table, column: str, others: list[str], root: Root) -> None:
    """Stops where the images' names are numbers, and two columns of ids name them all."""
    ids = (title for title in others if re.search("id$|name|file", heading(title)))
    for title in (title for title in ids if not label_keys([title])):
        cells = list(table.cells(title))
        is_other = len({*cells}) == len(cells) and cells != list(table.cells(column))
        if is_other and "image" not in heading(column) and all(map(root.find, cells)):
            cause = f"{column!r:.80} and {title!r:.80} both name images"
            raise table.unclear(f"{cause}: choose with `image_key=`")


def _label(manifest: Manifest, table: Table, others: list[str], options: ListingOptions) -> None:
    # A missing file, and a path with two dots in it, are still spelled as in the list.
    runs = names.folder_runs(name.replace("\\", "/") for name in manifest.names)
    manifest.folders = names.unwrapped([(names.plain(folder), count) for folder, count in runs])
    by_folder = options.label_key == BY_FOLDER and not headed([BY_FOLDER], others)
    if not by_folder:
        has_captions = any(is_caption(table, title) for title in others)
        any_column = not has_captions and table.path.name not in METADATA_FILES
        rows = range(len(manifest))
        manifest.labels = labels_in_columns(table, others, rows, options, any_column)
        is_plain = not (manifest.labels or has_captions or label_keys(others))
        by_folder = is_plain and len({folder for folder, _ in manifest.folders}) > 1
    if by_folder:
        manifest.labels = labels_by_folder(manifest.folders, (), options)
