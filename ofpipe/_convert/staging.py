"""Builds a dataset beside what DEST holds, and puts it in place only when it is whole.

Finished parts wait in DEST/ofpipe-staging, named by what they were made from. Each rank reports
there when it is done, and the last one commits: it writes down the renames, then does them behind
the marker that keeps DEST from opening. A later run completes a commit that was cut short.
"""

import errno
import fcntl
import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ofpipe._base.errors import DataError, printable
from ofpipe._convert.planning import PlannedPart
from ofpipe._listing.labels import Label
from ofpipe._records.description import DESCRIPTION_FILE
from ofpipe._records.parts import (
    INCOMPLETE_MARKER,
    INDEX_FOLDER,
    INDEX_SUFFIX,
    is_part_name,
    part_name,
    starts_as_part,
)
from ofpipe._records.writer import replace_file

SKIPPED_FILE = "ofpipe-skipped.csv"
_FOLDER = "ofpipe-staging"
_MARKER_TEXT = "`ofpipe convert` has not finished here. Run the same command again to go on.\n"
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_EXAMPLES = 3


@dataclass
class PartReceipt:
    """Sums up a chunk, a part or several parts. A part is finished once its receipt is stored."""

    images: int = 0
    size: int = 0
    index_size: int = 0
    reencoded: int = 0
    slow: int = 0
    rotated: int = 0
    labels: set[Label] = field(default_factory=set)
    skipped: dict[int, DataError] = field(default_factory=dict)  # by row
    examples: list[tuple[int, str, Label]] = field(default_factory=list)  # row, file name, label
    fields: set[str] = field(default_factory=set)  # the keys of the source's own features
    shrunk: set[str] = field(default_factory=set)  # those that were shrunk with their image

    def add(self, other: "PartReceipt") -> None:
        for name, value in vars(other).items():
            if isinstance(value, int):
                setattr(self, name, getattr(self, name) + value)
            elif isinstance(value, set | dict):
                getattr(self, name).update(value)
        # Keep the first images of the first classes, and others if there are too few classes.
        examples = sorted([*self.examples, *other.examples])
        firsts = {label: row for row, _, label in reversed(examples)}
        examples.sort(key=lambda example: firsts[example[2]] != example[0])
        self.examples = examples[:_EXAMPLES]

    def to_json(self) -> str:
        skipped = [(row, e.cause, e.part, e.record, e.filename) for row, e in self.skipped.items()]
        return json.dumps(vars(self) | {"skipped": skipped}, default=list)

    @classmethod
    def from_json(cls, text: str) -> "PartReceipt":
        stored = json.loads(text)
        stored["labels"] = {Label(*label) for label in stored["labels"]}
        stored["examples"] = [(row, name, Label(*label)) for row, name, label in stored["examples"]]
        stored["fields"], stored["shrunk"] = set(stored["fields"]), set(stored["shrunk"])
        stored["skipped"] = {
            row: DataError(cause, part=part, record=record, filename=filename)
            for row, cause, part, record, filename in stored["skipped"]
        }
        return cls(**stored)


class StagingFolder:
    """Manages one rank's use of the shared folder, for the length of a `with` block."""

    def __init__(self, dest: Path, overwrite: bool, rank: int, world_size: int) -> None:
        self.dest, self.folder = dest, dest / _FOLDER
        self._overwrite, self._rank, self._world_size = overwrite, rank, world_size
        self._journal, self._spent_journal = self.folder / "commit", self.folder / "committed"
        self._made_dest = False
        self._locks = ExitStack()

    def __enter__(self) -> "StagingFolder":
        if self.dest.exists() and not self.dest.is_dir():
            raise NotADirectoryError(f"{printable(str(self.dest))} is a file, not a folder")
        if not self.folder.exists():
            self.refuse_to_overwrite()
        self._made_dest = not self.dest.exists()
        self.folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as locks:
            locks.enter_context(self.locked(f"rank-{self._rank}.lock", wait=False))
            with self.locked():
                if not self._old_files():
                    self._mark_incomplete()
                self._report_path(self._rank).unlink(missing_ok=True)
            self._locks = locks.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._locks, suppress(OSError):
            # A run that has finished nothing leaves nothing behind.
            is_worthless = not any(self.folder.glob("*.receipt")) and not self.is_committing()
            if self._world_size == 1 and self.folder.exists() and is_worthless:
                shutil.rmtree(self.folder)
                if not self._old_files():
                    (self.dest / INCOMPLETE_MARKER).unlink(missing_ok=True)
                if self._made_dest:
                    self.dest.rmdir()

    def refuse_to_overwrite(self) -> None:
        old = self._old_files()
        for path in (self.dest / name for name in old if is_part_name(name)):
            has_index = (self.dest / INDEX_FOLDER / f"{path.name}{INDEX_SUFFIX}").exists()
            if path.is_dir() or not (has_index or starts_as_part(path)):
                raise FileExistsError(printable(f"{path} is no part, and is in the way: move it"))
        if old and not self._overwrite:
            raise FileExistsError(
                f"{printable(str(self.dest))} already holds a dataset; `overwrite=True` replaces it"
            )

    def path(self, stem: str, suffix: str) -> Path:
        return self.folder / f"{stem}{suffix}"

    def finish_part(self, stem: str, index: bytes, receipt: PartReceipt) -> None:
        """Syncs a part's records, and stores its index and then its receipt."""
        with open(self.path(stem, ".part"), "ab") as file:
            os.fsync(file.fileno())
        receipt.index_size = len(index)
        replace_file(self.path(stem, INDEX_SUFFIX), index)
        replace_file(self.path(stem, ".receipt"), receipt.to_json().encode())

    def receipt(self, stem: str) -> PartReceipt | None:
        """Returns the part's receipt, or None unless the part is finished."""
        try:
            receipt = PartReceipt.from_json(self.path(stem, ".receipt").read_text())
            sizes = [self.path(stem, suffix).stat().st_size for suffix in (".part", INDEX_SUFFIX)]
        except (FileNotFoundError, ValueError):
            return None
        return receipt if sizes == [receipt.size, receipt.index_size] else None

    def discard_unfinished(self, parts: Sequence[PlannedPart], skip_bad: bool) -> list[PlannedPart]:
        """Deletes this rank's files, except those of finished `parts`. Returns the other parts."""
        receipts = {part.stem: self.receipt(part.stem) for part in parts}
        kept = {stem for stem, each in receipts.items() if each and (skip_bad or not each.skipped)}
        for path in self.folder.glob("[0-9]*"):
            if _part_number(path.stem) % self._world_size == self._rank and path.stem not in kept:
                path.unlink()
        return [part for part in parts if part.stem not in kept]

    def report_done(self, digest: str, mine: list[str]) -> tuple[list[int], list[str]]:
        """Reports this rank's stems. Returns the ranks that have yet to, and all reported stems."""
        # An earlier launch's report must not count: its rank is about to start again.
        run = [digest, self._world_size, os.environ.get("TORCHELASTIC_RUN_ID")]
        replace_file(self._report_path(self._rank), json.dumps([run, mine]).encode())
        waiting, stems = list[int](), list[str]()
        for rank in range(self._world_size):
            path = self._report_path(rank)
            their_run, theirs = json.loads(path.read_text()) if path.exists() else (None, [])
            stems += theirs
            if their_run != run:
                waiting.append(rank)
        return waiting, sorted(stems, key=_part_number)

    def commit(self, stems: Sequence[str], files: Mapping[str, bytes], note: str) -> None:
        """Makes the parts of `stems`, and `files`, the dataset. `resume_commit` returns `note`."""
        self.refuse_to_overwrite()
        (self.folder / "old").mkdir(exist_ok=True)
        shutil.rmtree(self.folder / INDEX_FOLDER, ignore_errors=True)
        (self.folder / INDEX_FOLDER).mkdir()
        old = [*self._old_files(), DESCRIPTION_FILE, SKIPPED_FILE]
        moves = [(name, f"{_FOLDER}/old/{name}") for name in old if self._exists(name)]
        for number, stem in enumerate(stems):
            index = f"{_FOLDER}/{INDEX_FOLDER}/{part_name(number)}{INDEX_SUFFIX}"
            moves.append((f"{_FOLDER}/{stem}{INDEX_SUFFIX}", index))
            moves.append((f"{_FOLDER}/{stem}.part", part_name(number)))
        for name, content in files.items():
            replace_file(self.folder / name, content)
        moves += [(f"{_FOLDER}/{name}", name) for name in (INDEX_FOLDER, *files)]
        for path in (self.dest / INDEX_FOLDER).glob("*"):
            if INDEX_SUFFIX not in path.name:  # it is the user's own, so it moves back
                name = f"{INDEX_FOLDER}/{path.name}"
                moves.append((f"{_FOLDER}/old/{name}", name))
        replace_file(self._journal, json.dumps({"moves": moves, "note": note}).encode())
        self._finish_commit()

    def is_committing(self) -> bool:
        return self._journal.exists() or self._spent_journal.exists()

    def resume_commit(self) -> str | None:
        """Completes a commit that an earlier run has left unfinished, and returns its note."""
        if not self.is_committing():
            return None
        with self.locked():
            if self.is_committing():
                return self._finish_commit(keep_folder=True)
            self.refuse_to_overwrite()  # another rank was quicker
            return None

    def _finish_commit(self, keep_folder: bool = False) -> str:
        """Does the renames in the journal, and returns its note. Every step can be done twice."""
        if self._journal.exists():
            try:
                self._mark_incomplete()
            except OSError:
                if not any((self.folder / "old").iterdir()) and self._old_files():
                    self._journal.unlink()  # nothing has moved, so the old dataset stays
                    (self.dest / INCOMPLETE_MARKER).unlink(missing_ok=True)
                raise
            for source, target in json.loads(self._journal.read_text())["moves"]:
                if self._exists(source) and not self._exists(target):
                    os.rename(self.dest / source, self.dest / target)
            for folder in self.dest / INDEX_FOLDER, self.dest:
                _sync(folder)
            self._journal.rename(self._spent_journal)
        note = str(json.loads(self._spent_journal.read_text())["note"])
        (self.dest / INCOMPLETE_MARKER).unlink(missing_ok=True)
        for path in self.folder.iterdir():
            if path.is_dir():
                shutil.rmtree(path)
            elif path != self._spent_journal and not (path.suffix == ".lock" and keep_folder):
                with suppress(OSError):  # NFS keeps a hidden file for each one that is open
                    path.unlink()
        self._spent_journal.unlink()
        if not keep_folder:
            self._locks.close()
            shutil.rmtree(self.folder, ignore_errors=True)
        return note

    def _exists(self, name: str) -> bool:
        return os.path.lexists(self.dest / name)

    def _old_files(self) -> list[str]:
        names = os.listdir(self.dest) if self.dest.exists() else []
        return sorted(name for name in names if is_part_name(name) or name == INDEX_FOLDER)

    def _mark_incomplete(self) -> None:
        if not self._exists(INCOMPLETE_MARKER):
            (self.dest / INCOMPLETE_MARKER).write_text(_MARKER_TEXT)
            _sync(self.dest)

    def _report_path(self, rank: int) -> Path:
        return self.folder / f"rank-{rank}.done"

    @contextmanager
    def locked(self, name: str = "ranks.lock", wait: bool = True) -> Iterator[None]:
        """Holds a lock, by default against all other ranks. It ends when its process dies."""
        with open(self.folder / name, "ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError as error:
                message = f"another conversion is writing to {printable(str(self.dest))}"
                raise BlockingIOError(message) from error
            except OSError as error:
                if error.errno not in _NO_LOCKS or self._world_size > 1:
                    raise OSError(error.errno, f"no lock: {error.strerror}", file.name) from error
            yield


def _part_number(stem: str) -> int:
    return int(stem.partition("-")[0])


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems cannot
            os.fsync(descriptor)
    finally:
        os.close(descriptor)
