"""Run by test_interrupts.py: interrupts each way of loading, and compares what it then gives."""

import random
import signal
import sys
import time

import fsspec
import torch

import ofpipe

data, count = sys.argv[1], int(sys.argv[2])
fsspec.filesystem("memory").put(f"{data}/", "/data/", recursive=True)
is_armed, raised = False, 0


def interrupt(*_):
    global raised
    if is_armed:
        raised += 1
        raise KeyboardInterrupt


def loader_epochs(source, **options):
    loader = ofpipe.ImageLoader(source, 3, 8, subset=range(9), seed=1, num_threads=2, **options)
    return lambda: loader.set_epoch(0) or iter(loader)


class Samples:
    """Gives a dataset's first images, and the same one again after an interrupt."""

    def __init__(self, dataset):
        self.dataset, self.number = dataset, 0

    def __iter__(self):
        return self

    def __next__(self):
        if self.number == 3:
            raise StopIteration
        sample = self.dataset[self.number]
        self.number += 1
        return sample


class Decoded:
    files = tuple(record["encoded"][0] for record in ofpipe.OFRecordDataset(data))

    def __getitem__(self, number):
        return ofpipe.decode_image(self.files[number]), None


def dataset_epochs(source, **options):
    dataset = ofpipe.ImageDataset(source, as_tensor=True, **options)
    return lambda: Samples(dataset)


def check(new_epoch):
    global is_armed, raised
    expected = [images for images, _ in new_epoch()]
    caught = raised = 0
    seconds = 0.01
    while caught < count:
        batches, found, began = new_epoch(), [], time.perf_counter()
        for attempt in range(1, 1000):
            try:
                is_armed = True
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, seconds * attempt))
                found.extend(batches)  # which, unlike Python code, cannot drop a batch itself
                is_armed = False
                break
            except KeyboardInterrupt:
                is_armed = False
                caught += 1
        seconds = min(seconds, time.perf_counter() - began)
        assert caught == raised, "an interrupt was swallowed"
        assert all(a.equal(b) for a, (b, _) in zip(expected, found, strict=True))
    assert not torch.overrides.has_torch_function([torch.ones(1)]), "a mode was left on"


random.seed(0)
signal.signal(signal.SIGALRM, interrupt)
check(loader_epochs(data))
check(loader_epochs(data, transform=lambda image: image + torch.randint_like(image, 9)))
check(loader_epochs("memory://data"))
check(dataset_epochs(data, backend="pillow"))
check(dataset_epochs("memory://data"))
check(lambda: Samples(Decoded()))
signal.setitimer(signal.ITIMER_REAL, 0)
