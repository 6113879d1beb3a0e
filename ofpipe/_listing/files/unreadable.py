"""Why a file cannot be read, and whether the fault is the data's or the machine's."""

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
# As 7-Zip and `split` name them.
_PIECE = re.compile(
    r"(.+\.(?:zip|tar|tgz|gz|bz2|xz|7z))[._-]?(?:part[._-]?)?(?:[0-9]{1,4}|(?!gz|xz)[a-z]{2})",
    re.IGNORECASE,
)
_ZIP_PIECE = re.compile(r"\.z[0-9]{2,}", re.IGNORECASE)


def is_machine_fault(error: BaseException) -> bool:
    # Decompressors raise OSError without a number, and a corrupt offset makes a seek invalid.
    return isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)


def machine_error(error: OSError, part: str) -> MachineError:
    advice = "; `ulimit -n` raises the limit" if error.errno == errno.EMFILE else ""
    return MachineError(f"cannot be read: {error.strerror}{advice}", part=part)


def moved(error: DataError, place: DataError) -> DataError:
    """Gives `error`, of its own kind, at the place that another names."""
    return type(error)(error.cause, part=place.part, record=place.record, filename=place.filename)


@contextmanager
def translate_errors(name: str | Path, member: str | None = None) -> Iterator[None]:
    try:
        yield
    except _STREAM_ERRORS as error:
        if isinstance(error, OSError) and is_machine_fault(error):
            raise machine_error(error, str(name)) from error
        kind = "truncated" if isinstance(error, _CUT) else "corrupt"
        cause = f"{kind}: {str(error) or 'it ends too early'}"
        raise DataError(cause, part=str(name), filename=member) from error


def cause_by_content(start: bytes) -> str | None:
    """Names what lies where the data should, and is something else."""
    if _WEB_PAGE.match(start):
        return "it is an HTML page, as a failed download leaves one: download the file again"
    return next((cause for magic, cause in _BY_START.items() if start.startswith(magic)), None)


def cause_by_name(path: Path) -> str | None:
    if _ZIP_PIECE.fullmatch(path.suffix) or (
        path.suffix.lower() == ".zip" and path.with_suffix(".z01").exists()
    ):
        return split_zip_cause(path.with_suffix(".zip").name)
    if match := _PIECE.fullmatch(path.name):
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
    """Looks at files that have failed to open as a source."""
    for path in filter(Path.is_file, paths):
        with translate_errors(path), open(path, "rb") as file:
            if cause := cause_by_name(path) or cause_by_content(file.read(512)):
                raise DataError(cause, part=str(path))
