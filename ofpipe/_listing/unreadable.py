"""Explains why a file cannot be read, and tells bad data from a fault of the machine."""

import errno
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ofpipe._base.errors import DataError, MachineError

_CUT = (EOFError, tarfile.ReadError)
_STREAM_ERRORS = (*_CUT, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_UNPACK_IT = "which convert does not read: unpack it, and convert what it holds"
_BY_START = {
    b"version https://git-lfs": "it is a Git LFS pointer, not the file: run `git lfs pull`",
    b"7z\xbc\xaf\x27\x1c": f"it is a 7z archive, {_UNPACK_IT}",
    b"Rar!\x1a\x07": f"it is a RAR archive, {_UNPACK_IT}",
    b"\x28\xb5\x2f\xfd": f"it is compressed with Zstandard, {_UNPACK_IT}",
}
_WEB_PAGE = re.compile(rb"\s*<(!doctype html|html)", re.IGNORECASE)
# 7-Zip and `split` give such names to the volumes of a split archive.
_VOLUME = re.compile(
    r"(.+\.(?:zip|tar|tgz|gz|bz2|xz|7z))[._-]?(?:part[._-]?)?(?:[0-9]{1,4}|(?!gz|xz)[a-z]{2})",
    re.IGNORECASE,
)
_ZIP_VOLUME = re.compile(r"\.z[0-9]{2,}", re.IGNORECASE)


def raise_if_machine_fault(error: BaseException, part: str | Path) -> None:
    # Decompressors raise OSError without a number, and a corrupt offset makes a seek invalid.
    if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
        raise machine_error(error, str(part)) from error


def machine_error(error: OSError, part: str) -> MachineError:
    advice = "; `ulimit -n` raises the limit" if error.errno == errno.EMFILE else ""
    return MachineError(f"cannot be read: {error.strerror}{advice}", part=part)


def moved(error: DataError, to: DataError) -> DataError:
    """Returns a copy of `error` that names the part, record and file which `to` names."""
    return type(error)(error.cause, part=to.part, record=to.record, filename=to.filename)


@contextmanager
def translate_errors(name: str | Path, member: str | None = None) -> Iterator[None]:
    """Turns the errors of reading and unpacking into a DataError or a MachineError."""
    try:
        yield
    except _STREAM_ERRORS as error:
        raise_if_machine_fault(error, name)
        kind = "truncated" if isinstance(error, _CUT) else "corrupt"
        cause = f"{kind}: {str(error) or 'it ends too early'}"
        raise DataError(cause, part=str(name), filename=member) from error


def cause_by_content(start: bytes) -> str | None:
    """Recognises what often lies where data is expected, such as a web page or a 7z archive."""
    if _WEB_PAGE.match(start):
        return "it is an HTML page, as a failed download leaves one: download the file again"
    return next((cause for magic, cause in _BY_START.items() if start.startswith(magic)), None)


def cause_by_name(path: Path) -> str | None:
    """Returns the cause and the remedy if the file is one volume of a split archive."""
    is_last_volume = path.suffix.lower() == ".zip" and path.with_suffix(".z01").exists()
    if is_last_volume or _ZIP_VOLUME.fullmatch(path.suffix):
        return split_zip_cause(path.with_suffix(".zip").name)
    if match := _VOLUME.fullmatch(path.name):
        return (
            "it is one piece of an archive that was split: join all pieces in order with `cat` "
            f"into {match[1]}, and convert that"
        )
    return None


def split_zip_cause(name: str) -> str:
    return (
        "it is one piece of a zip that was split: join the pieces with `zip -s 0 ZIP --out "
        f"whole.zip`, where ZIP is {name}, and convert that"
    )


def raise_true_cause(paths: Iterable[Path]) -> None:
    """Raises a clearer error for files that have failed to open, if their name or start has one."""
    for path in filter(Path.is_file, paths):
        with translate_errors(path), open(path, "rb") as file:
            if cause := cause_by_name(path) or cause_by_content(file.read(512)):
                raise DataError(cause, part=str(path))
