"""The command that shows and clears the indexes that loading has made."""

import os
from datetime import datetime
from typing import Annotated

import typer
from rich.filesize import decimal

from ofpipe._base.limits import limits
from ofpipe._cli.options import IndexFolder
from ofpipe._cli.output import counted, say


def cache(
    data: Annotated[
        list[str] | None, typer.Argument(help="Only the indexes of the data in these folders.")
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Remove them.")] = False,
    index_dir: IndexFolder = None,
) -> None:
    """Show or clear the indexes that loading has made.

    Clearing costs only speed, even while a loader runs: the next epoch makes the index again.
    """
    from ofpipe._sources.index_folder import chosen_folder, stored_indexes

    if (folder := chosen_folder(index_dir)) is None:
        raise ValueError("OFPIPE_INDEX_DIR is off: unset it, or name the folder with --index-dir")
    indexes = stored_indexes(folder)[::-1]
    if data:
        wanted = tuple(os.path.join(os.path.realpath(place), "") for place in data)
        indexes = [each for each in indexes if f"{each.data_folder}/".startswith(wanted)]
        if not indexes:
            raise ValueError(
                f"{folder} has no index of data in {data[0]}; `ofpipe cache` lists all, and "
                "`ofpipe cache --clear` removes them"
            )
    total = f"{counted(len(indexes), 'index', 'indexes')}, {decimal(sum(i.size for i in indexes))}"
    if clear:
        for index in indexes:
            index.remove()
        say(f"Removed {total}, from {folder}")
        return
    say(f"{folder}: {total} of at most {decimal(limits.max_index_bytes)}")
    for index in indexes:
        used = datetime.fromtimestamp(index.used / 1e9).astimezone()
        place = index.data_folder or "an unknown folder"
        say(f"  {decimal(index.size):>9}  last used {used:%Y-%m-%d %H:%M}  {place}")
