"""Opens a source: checks the user's keywords, lists it, and compares it with its training set."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ofpipe._base.errors import printable, shortened
from ofpipe._listing.listing import Lister, list_source
from ofpipe._listing.manifest import Manifest
from ofpipe._listing.options import PAIRED, ListingOptions
from ofpipe._listing.other_sets import check_training_set, load_classes
from ofpipe._records.parts import is_url


def listing_options(
    needs_labels: bool = True, lister: Lister | None = None, **given: Any
) -> ListingOptions:
    """Checks the keywords of InPlaceDataset. Those who name labels need them."""
    for name in "root", "labels", "masks", "boxes":
        if isinstance(value := given.get(name), str | os.PathLike):
            _refuse_urls([os.fspath(value)])
            given[name] = Path(value).expanduser()
        elif value is not None and (name, value) != ("labels", False):
            raise TypeError(f"{name} must be a path, not {value!r:.80}")
    given |= {k: str(given[k]) for k in ("image_key", "label_key") if given.get(k) is not None}
    if given.get("masks") == Path(PAIRED) and not os.path.exists(PAIRED):
        given |= {"masks": None, "only_paired": True}
    classes = given.pop("classes", None)
    options = ListingOptions(**given)
    classes = load_classes(classes, options, lister)
    names_labels = options.labels or options.label_key or (classes and options.labels is None)
    needs_labels = bool(names_labels) or (needs_labels and not options.masks)
    return replace(options, classes=classes, needs_labels=needs_labels)


def read_manifest(
    locations: Sequence[str], options: ListingOptions, lister: Lister | None = None
) -> Manifest:
    """Takes paths and patterns. Without `lister`, it refuses what cannot be read at random."""
    _refuse_urls(locations)
    manifest = list_source(locations, options, lister)
    if manifest.named_by and manifest.classes and not options.classes:
        if manifest.labels:
            with manifest.labelling():
                check_training_set(manifest.named_by, manifest.classes, options, lister)
        elif options.needs_categories:
            check_training_set(manifest.named_by, manifest.classes, options, lister)
    if manifest.doubt and options.needs_labels:
        raise manifest.doubt
    return manifest


def _refuse_urls(locations: Sequence[str]) -> None:
    if url := next((each for each in locations if ":" in each and is_url(each)), None):
        raise ValueError(
            f"{printable(shortened(url))}: only the loading of OFRecord parts takes a URL. To "
            "convert this or to load it in place, download it or mount it, and give its local path"
        )
