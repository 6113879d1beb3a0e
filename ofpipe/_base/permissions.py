"""Controls who may read the files that we make from a user's data."""

import os
from contextlib import suppress
from pathlib import Path

PRIVATE = 0o600
_OF_OTHERS = 0o077


def privately(path: str, flags: int) -> int:
    """Serves as the `opener` of a file that only this user may read."""
    return os.open(path, flags, PRIVATE)


def make_private_folder(folder: Path) -> None:
    """Makes a folder for this user alone. One that exists may have other uses, and stays as is."""
    folder.mkdir(0o700, parents=True, exist_ok=True)


def is_shared(status: os.stat_result) -> bool:
    return bool(status.st_mode & _OF_OTHERS)


def make_private(path: Path) -> None:
    with suppress(OSError):  # it is gone, or another user's
        path.chmod(PRIVATE)


def share_like(path: str, model: str) -> None:
    """Lets those read `path` who may read `model`, and no others."""
    status = os.stat(model)
    for owner in -1, status.st_uid:  # only root can give a file away
        with suppress(OSError):
            os.chown(path, owner, status.st_gid)
    with suppress(OSError):  # some disks have no permissions
        allowed = 0o666 if os.stat(path).st_gid == status.st_gid else 0o606
        os.chmod(path, status.st_mode & allowed | PRIVATE)
