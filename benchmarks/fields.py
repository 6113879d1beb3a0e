"""Measures what ImageLoader's fields cost beside the label."""

import tempfile
from functools import partial
from pathlib import Path

import harness
import numpy as np
from scaling import python_microseconds

import ofpipe

# Boxes as one ragged field, and as OneFlow's four.
FIELDS = {
    "label": ["class/label"],
    "six fields": ["class/label", "filename", "class/text", "height", "width", "boxes"],
    "six fields, four of them ragged": [
        "class/label",
        "filename",
        *(f"object/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")),
    ],
}


def with_boxes(photos: harness.Photos, folder: Path) -> dict[str, list[Path]]:
    """Writes the photos with 0 to 4 boxes each, with an index and without."""
    rng, found = np.random.default_rng(0), {}
    for name in "indexed", "no index":
        with ofpipe.OFRecordWriter(folder / name) as writer:
            for record in ofpipe.OFRecordDataset(photos.indexed[0]):
                boxes = rng.random((rng.integers(5), 4), np.float32)
                sides = zip(FIELDS["six fields, four of them ragged"][2:], boxes.T, strict=True)
                writer.write(record | {"boxes": boxes} | dict(sides))
        found[name] = [folder / name] * len(photos.indexed)
    ofpipe.build_index(folder / "indexed")
    return found


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.set_defaults(seconds=1)
    args = parser.parse_args()

    def loader(data: list[Path], name: str, size: int) -> harness.Contender:
        options = {"fields": FIELDS[name], "num_threads": args.threads, "index_dir": False}
        return lambda: harness.endless(ofpipe.ImageLoader(data, size, **options))

    with harness.prepared(args.photos) as photos, tempfile.TemporaryDirectory() as scratch:
        datasets = with_boxes(photos, Path(scratch))
        for title, measure, size, form in (
            ("img/s", harness.rate, args.batch_size, ",.0f"),
            ("Python's microseconds an image, batch 256", python_microseconds, 256, ".1f"),
        ):
            rows = {
                f"{name}, {kind}": tuple(
                    partial(measure, loader(data, each, size), args.seconds)
                    for each in (name, "label")
                )
                for name in list(FIELDS)[1:]
                for kind, data in datasets.items()
            }
            title += " | With the fields | The label alone"
            harness.print_rows(title, rows, args.rounds, form)


if __name__ == "__main__":
    main()
