"""The flags that say how a source is listed, which every command that reads one has."""

from typing import Annotated, Any

import typer

from ofpipe._cli.options import flag_group

Listing = dict[str, Any]  # the keywords of InPlaceDataset


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def _listing(
    root: Annotated[
        str | None, _option("FOLDER", "Where a list's paths start, or which folder of an archive.")
    ] = None,
    labels: Annotated[
        str | None, _option("FILE", "The labels: by name, or one a line for the sorted names.")
    ] = None,
    no_labels: Annotated[bool, typer.Option("--no-labels", help="Take no labels.")] = False,
    label_key: Annotated[
        str | None, _option("KEY", "The label's column; `folder` takes each image's folder.")
    ] = None,
    classes: Annotated[
        str | None, _option("DATA", "A dataset or .txt file with the names; `sorted`; `numbers`.")
    ] = None,
    masks: Annotated[
        str | None, _option("PATH", "A folder or pattern with a mask for each image; `paired`.")
    ] = None,
    boxes: Annotated[
        str | None, _option("PATH", "A folder of YOLO's text or Pascal VOC's XML, or COCO's JSON.")
    ] = None,
) -> Listing:
    if no_labels and labels is not None:
        raise typer.BadParameter("give --labels or --no-labels, not both")
    given = {"root": root, "labels": False if no_labels else labels, "label_key": label_key}
    return given | {"classes": classes, "masks": masks, "boxes": boxes}


with_listing = flag_group("listing", _listing)


def opened(data: list[str], image_key: str, listing: Listing, index_dir: Any = False) -> Any:
    """Gives an InPlaceDataset, or the paths themselves if they are parts."""
    from ofpipe._sources.kinds import open_in_place

    if dataset := open_in_place(data, image_key, index_dir, **listing):
        return dataset
    if given := [name for name, value in listing.items() if value is not None]:
        raise ValueError(f"`{given[0]}=` is for images, not for OFRecord parts")
    return data
