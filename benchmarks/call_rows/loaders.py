"""Holds the rows of the two loaders, and of the fields and views that they take."""

from functools import cache, partial
from pathlib import Path
from typing import Any

import harness
import peers
import targets
import torch
import webdataset
from torchdata.stateful_dataloader import StatefulDataLoader
from torchvision.datasets import ImageFolder

import ofpipe
from call_rows.datasets import exhaust, tars_in
from call_rows.inputs import Inputs
from call_rows.table import Call, Calls, row

_TORCH = torch.utils.data.DataLoader
_EPOCH = 250  # photos, at most


def _ours(data: Inputs, source: Any, **options: Any) -> Any:
    return ofpipe.ImageLoader(source, data.batch_size, num_threads=data.threads, **options)


def _with_workers(kind: Any, data: Inputs, dataset: Any, **options: Any) -> Any:
    return kind(dataset, data.batch_size, True, num_workers=data.threads, **options)


def _photos(data: Inputs, transform: Any = None) -> Any:
    dataset = ImageFolder(data.folder, transform or peers.plain_transform())
    return torch.utils.data.Subset(dataset, _chosen(data))


def _chosen(data: Inputs) -> range:
    return range(min(len(data.files), _EPOCH))


def _epochs(data: Inputs, dataset: Any, kind: Any = _TORCH, **options: Any) -> Call:
    return partial(exhaust, _with_workers(kind, data, dataset, persistent_workers=True, **options))


def _first_batch(kind: Any, data: Inputs) -> object:
    dataset = ImageFolder(data.tiny_folder, peers.plain_transform())
    return next(iter(_with_workers(kind, data, dataset)))


@row("ImageLoader: to the first batch", "torch's loader")
def _(data: Inputs) -> Calls:
    folder = data.tiny_folder
    return lambda: next(iter(_ours(data, folder))), partial(_first_batch, _TORCH, data)


@row("ImageLoader.__iter__", "torch's loader")
def _(data: Inputs) -> Calls:
    ours = _ours(data, data.folder, subset=_chosen(data))
    return partial(exhaust, ours), _epochs(data, _photos(data))


@row("DataLoader: to the first batch", "torch's loader")
def _(data: Inputs) -> Calls:
    return partial(_first_batch, ofpipe.DataLoader, data), partial(_first_batch, _TORCH, data)


@row("DataLoader.__iter__", "torch's loader")
def _(data: Inputs) -> Calls:
    return _epochs(data, _photos(data), ofpipe.DataLoader), _epochs(data, _photos(data))


@row("enable, disable: an epoch between them", "torch's loader")
def _(data: Inputs) -> Calls:
    epoch = partial(exhaust, _with_workers(_TORCH, data, _photos(data)))
    return lambda: (ofpipe.enable(), epoch(), ofpipe.disable()), epoch


def _with_states(name: str, data: Inputs) -> list[Any]:
    dataset = ImageFolder(data.tiny_folder, peers.plain_transform())
    theirs = _with_workers(StatefulDataLoader, data, dataset)
    if name == "ImageLoader":
        return [_ours(data, data.tiny_folder), theirs]
    return [_with_workers(ofpipe.DataLoader, data, dataset), theirs]


def _saving(name: str, data: Inputs) -> Calls:
    def saver(loader: Any) -> Call:
        next(batches := iter(loader))
        return lambda: (batches, loader.state_dict())

    ours, theirs = map(saver, _with_states(name, data))
    return ours, theirs


def _resuming(name: str, data: Inputs) -> Calls:
    def resumer(loader: Any) -> Call:
        next(batches := iter(loader))
        state = loader.state_dict()
        del batches
        return lambda: (loader.load_state_dict(state), next(iter(loader)))

    ours, theirs = map(resumer, _with_states(name, data))
    return ours, theirs


for name in "ImageLoader", "DataLoader":
    row(f"{name}.state_dict", "torchdata")(partial(_saving, name))
    row(f"{name}.load_state_dict: to the next batch", "torchdata")(partial(_resuming, name))


@row("View: two of each photo", "torch's loader")
def _(data: Inputs) -> Calls:
    ours = _ours(data, data.folder, subset=_chosen(data), views=[ofpipe.View(224, count=2)])
    plain = peers.plain_transform()
    return partial(exhaust, ours), _epochs(data, _photos(data, lambda x: [plain(x), plain(x)]))


@cache
def _annotated(data: Inputs) -> tuple[Path, list[Any]]:
    (folder := data.scratch / "annotated").mkdir()
    files = data.files[: 2 * data.batch_size]
    ofpipe.convert(({"image": Path(file)} for file in files), folder / "plain", keep_order=True)
    photos = harness.Photos(files, [], [folder / "plain"], [], folder)
    return folder / "data", targets.annotate(photos, folder)


def _jittered(field: Any, data: Inputs) -> Calls:
    (parts, samples), is_mask = _annotated(data), isinstance(field, ofpipe.Mask)
    ours = _ours(data, parts, size=targets.SIDE, scale_jitter=targets.SCALES, fields=[field])
    collate = None if is_mask else targets.stacked_images
    theirs = _epochs(data, targets.Annotated(samples, is_mask), collate_fn=collate)
    return partial(exhaust, ours), theirs


row("Mask", "torchvision's v2")(partial(_jittered, ofpipe.Mask("mask")))
row("Boxes", "torchvision's v2")(partial(_jittered, ofpipe.Boxes("boxes", labels="labels")))


@row("Text: on one thread", "webdataset")
def _(data: Inputs) -> Calls:
    count, fields = 2 * data.batch_size, [ofpipe.Text("txt")]
    ours = ofpipe.ImageLoader(
        data.shards, data.batch_size, fields=fields, subset=range(count), num_threads=1
    )
    samples = webdataset.WebDataset(tars_in(data.shards), shardshuffle=False).slice(count)
    pairs = samples.decode("pilrgb").to_tuple("jpg", "txt").map_tuple(peers.plain_transform(), str)
    return partial(exhaust, ours), partial(exhaust, pairs.batched(data.batch_size))
