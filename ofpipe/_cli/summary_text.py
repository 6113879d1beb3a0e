"""Turns a dataset's summary into the lines that `ofpipe info` prints."""

from collections.abc import Iterator
from typing import Any

from rich.filesize import decimal

from ofpipe._cli.output import counted, with_flags

_CLASSES_SHOWN = 20
_INDEX_STATES = {
    "missing": "missing; `ofpipe index` adds one, which makes loading faster",
    "partial": "some parts have none; `ofpipe index` adds it",
    "damaged": "damaged; `ofpipe index` rebuilds it",
    "stale": "stale, or a part is damaged; `ofpipe verify` tells more",
    "newer": "from a later ofpipe; upgrade, or run `ofpipe index --force`",
}


def summary_lines(summary: dict[str, Any], all_classes: bool) -> Iterator[str]:
    index, read = summary["index"], summary["records_read"]
    yield f"records   {summary['records']:,}"
    state, size = _INDEX_STATES.get(index["state"]), decimal(summary["bytes"])
    if "source" in summary:
        yield f"source    {summary['source']}, loaded in place"
        if summary["doubt"]:
            yield f"labels    none: {with_flags(summary['doubt'])}"
        for reason, count in sorted(summary["passed_over"].items()):
            yield f"left out  {count:,} {with_flags(reason)}"
        size = f"about {size}" if read < summary["records"] else size
        known = f"it has {counted(index['records'], 'image')}" if index["records"] else "missing"
        state = state and f"{known}; the first epoch makes it, or `ofpipe index`"
    else:
        yield f"parts     {summary['parts']:,}"
    yield f"size      {size}"
    yield f"index     {state or 'ok, ' + decimal(index['bytes'])}"
    if read < summary["records"]:
        yield f"The rest is of {read:,} records drawn at random; --all reads every one."
    if summary["bad_records"]:
        yield f"bad       {counted(summary['bad_records'], 'record')}; `ofpipe verify` names them"
    if images := summary["images"]:
        yield from _image_lines(images)
    yield "features"
    width = min(40, max(map(len, summary["features"]), default=0))
    for key, feature in summary["features"].items():
        least, most, count = feature["min_length"], feature["max_length"], feature["records"]
        lengths = counted(most, "value") if least == most else f"{least:,} to {most:,} values"
        where = "" if count == read else f", in {counted(count, 'record')}"
        yield f"  {key:<{width}}  {' or '.join(feature['kinds'])}, {lengths}{where}"
    if classes := summary["classes"]:
        counts = [entry["records"] for entry in classes]
        least = f"{min(counts):,} to " if min(counts) < max(counts) else ""
        yield f"classes   {len(classes):,}, with {least}{counted(max(counts), 'record')} each"
        shown = classes if all_classes else classes[:_CLASSES_SHOWN]
        yield "  label   records  name"
        for entry in shown:
            name = f"  {entry['name']}" if entry["name"] else ""
            yield f"  {entry['label']:>5} {entry['records']:>9,}{name}"
        if len(shown) < len(classes):
            yield f"  and {len(classes) - len(shown):,} more; --all or --json lists them"


def _image_lines(images: dict[str, Any]) -> Iterator[str]:
    def tally(counts: dict[str, int]) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in counts.items())

    yield f"images    {tally(images['formats'])}; {tally(images['color_spaces'])}"
    for side in "width", "height":
        low, median, high = images[side].values()
        yield f"  {side:<7} {low} to {high}, median {median}"
    low, median, high = map(decimal, images["bytes"].values())
    yield f"  file    {low} to {high}, median {median}"
    yield f"  {images['slow']:,} on the slow path, {images['rotated']:,} with an EXIF rotation"
    for blank in images["blank"]:
        cause = with_flags(blank["cause"])
        yield f"  {blank['images']:,} cannot be loaded, such as {blank['example']}: {cause}"
    if unchecked := images["not_checked_for_blank"]:
        yield f"  {unchecked:,} with alpha or over 8 bits were not decoded; --all finds blank ones"
