"""Makes the Manifest of a list of image files."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ofpipe._base.errors import DataError, DoubtError
from ofpipe._listing import names
from ofpipe._listing.labels import PATH_KEYS, folder_labels, headed, heading, label_keys
from ofpipe._listing.manifest import NONE, Manifest, feature_key
from ofpipe._listing.options import BY_FOLDER, ListingOptions
from ofpipe._listing.tables.roots import NowhereError, Root, choose_root, root_of_masks
from ofpipe._listing.tables.rows import line_error
from ofpipe._listing.tables.table import JSON_SUFFIXES, ListTable, is_mask_column, read_table
from ofpipe._listing.tables.table_labels import is_caption, labels_in_columns
from ofpipe._listing.texts import Texts

LIST = "a list"
LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".lst", *JSON_SUFFIXES)
METADATA_FILES = ("metadata.csv", "metadata.jsonl")  # Hugging Face's lists in a folder of images


def list_table(path: Path, options: ListingOptions) -> Manifest:
    """Makes a sample of each row. The other columns become its label, files and fields."""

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
        words = {cell for some in table.examples.values() for cell in some}
        root = choose_root(path, cells, options.root, labels=words)
        found, faults = root.find_all(cells)
    kind = LIST if root.folder == path.parent else f"{LIST} of files in {root.folder}"
    manifest = Manifest(kind, found, root.files(found), faults=faults)
    manifest.line_error = partial(_line_error, path, table.lines, found)
    manifest.passed_over["title or comment lines"] = table.remarks
    files = [t for t in table.file_columns() if t.endswith("_file_name") or is_mask_column(t)]
    others = table.others(column, *files)
    if not (options.image_key or table.file_columns() or headed(PATH_KEYS, [column])):
        _refuse_other_ids(table, column, others, root)
    for title in [title for title in files if title != column and not options.only_classes]:
        given = options.masks if is_mask_column(title) else None
        if start := root_of_masks(root, table.cells(title), manifest.names, given):
            key = "mask" if given else title.removesuffix("_file_name")
            _attach_column(manifest, key, start, table.cells(title))
        elif not is_mask_column(title):  # such as the images' names on another machine
            files.remove(title)
        elif not given:  # with `masks=`, the files are paired by their names later
            remedy = "`masks=` names the folder where its paths start"
            raise table.unclear(f"the column {title!r:.80} names no files but the images: {remedy}")
    manifest.fields.append(table.fields([column, *files]))
    if options.own_labels:
        with manifest.labelling():
            _find_labels(manifest, table, others, options)
    return manifest


def _attach_column(manifest: Manifest, key: str, root: Root, cells: Sequence[str]) -> None:
    """Makes a field of the file that each cell names. A blank cell gives an empty field."""
    found, faults = root.find_all(cells)
    manifest.faults |= {i: f"{cells[i]}: {why}" for i, why in faults.items() if cells[i]}
    members = (NONE if row in faults else row for row in range(len(cells)))
    manifest.attach(key, root.files(found), members)
    manifest.add_columns({feature_key(key): [[]] * len(cells)})


def _line_error(path: Path, lines: Sequence[int], found: Texts, row: int, cause: str) -> DataError:
    return line_error(path, lines[row], cause, found[row])


def _refuse_other_ids(table: ListTable, column: str, others: list[str], root: Root) -> None:
    """Stops where the images' names are numbers, and two columns of ids name them all."""
    ids = (title for title in others if re.search("id$|name|file", heading(title)))
    for title in (title for title in ids if not label_keys([title])):
        cells = list(table.cells(title))
        is_other = len({*cells}) == len(cells) and cells != list(table.cells(column))
        if is_other and "image" not in heading(column) and all(map(root.find, cells)):
            cause = f"{column!r:.80} and {title!r:.80} both name images"
            raise table.unclear(f"{cause}: choose with `image_key=`")


def _find_labels(
    manifest: Manifest, table: ListTable, others: list[str], options: ListingOptions
) -> None:
    """Takes the labels from a column, or else from the folders in the paths."""
    # A missing file, and a path with two dots in it, are still spelled as in the list.
    runs = names.folder_runs(name.replace("\\", "/") for name in manifest.names)
    manifest.folders = names.without_wrapper([(names.clean_path(path), n) for path, n in runs])
    by_folder = options.label_key == BY_FOLDER and not headed([BY_FOLDER], others)
    if not by_folder:
        has_captions = any(is_caption(table, title) for title in others)
        any_column = not has_captions and table.path.name not in METADATA_FILES
        rows = range(len(manifest))
        manifest.labels = labels_in_columns(table, others, rows, options, any_column)
        is_plain = not (manifest.labels or has_captions or label_keys(others))
        by_folder = is_plain and len({folder for folder, _ in manifest.folders}) > 1
    if by_folder:
        manifest.labels = folder_labels(manifest.folders, (), options)
