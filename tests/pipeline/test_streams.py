"""Which tensors are claimed for the training loop's stream. test_gpu.py has the effect."""

import gc
from collections import deque
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType, SimpleNamespace

import torch

from ofpipe import ImageLoader
from ofpipe._pipeline.streams import Streams, tensors_in

ELSEWHERE = torch.zeros(1)


@dataclass(frozen=True, slots=True)
class Pair:
    first: object
    second: object


class Plain:
    shared = ELSEWHERE

    def __init__(self, value):
        self.value, self.itself, self.function = value, self, lambda: ELSEWHERE


def test_tensors_are_found_in_objects_of_any_kind():
    tensors = list(torch.arange(1.0, 8))
    tensors[0].mask = tensors[1]
    deep = tensors[2]
    for _ in range(5000):
        deep = [deep]
    items = {
        "pair": Pair(tensors[0], SimpleNamespace(deep=deep, text="text", library=torch)),
        "others": (Plain(deque([tensors[3]])), MappingProxyType({1: tensors[4]}), tensors[0]),
        "set": {tensors[5]},
        "sparse": tensors[6][None].to_sparse(),  # with one index, 0
    }
    assert sorted(tensor.item() for tensor in tensors_in(items)) == list(range(8))


def test_slots_and_partials_are_searched_without_running_the_objects_code():
    class Guarded:
        __slots__ = "__hidden", "unset"

        def __init__(self, value):
            self.__hidden = value

        def __getattr__(self, name):
            raise KeyError(name)

    class Child(Guarded):
        __slots__ = ()

    tensors = list(torch.arange(4.0))
    items = [Child(tensors[0]), partial(max, tensors[1]), {1: tensors[2]}.values(), {tensors[3]: 1}]
    assert sorted(tensor.item() for tensor in tensors_in(items)) == list(range(4))
    assert not list(tensors_in(lambda: ELSEWHERE))


def test_a_containers_own_methods_are_not_called():
    class Attributes(dict):
        def __init__(self, **items):
            super().__init__(items)
            self.__dict__ = self  # so the items hide the methods of the same names

    class Lazy(list):
        def __iter__(self):
            raise AssertionError("this would load a dataset")

    tensors = list(torch.arange(3.0))
    items = [Attributes(keys=tensors[0], values=tensors[1]), Lazy([tensors[2]])]
    assert sorted(tensor.item() for tensor in tensors_in(items)) == list(range(3))


def test_iterators_are_searched_without_being_used_up():
    first, second, third = torch.arange(3.0)
    items = [zip([first], (1,), strict=True), enumerate([second]), (each for each in [third])]
    assert sorted(tensor.item() for tensor in tensors_in(items)) == list(range(3))
    assert [len(list(each)) for each in items] == [1, 1, 1]


def test_a_long_list_of_plain_samples_does_not_use_up_the_search():
    samples = [(str(number), number) for number in range(150_000)]
    gc.collect()  # as has long since happened to a dataset's list
    assert len(list(tensors_in([samples, [[torch.zeros(1)]]]))) == 1


def test_what_goes_into_a_batch_transform_is_claimed_with_what_comes_out(data, monkeypatch):
    def transform(batch):
        return Pair(lambda: batch, batch[0] + 1)

    claimed = []
    monkeypatch.setattr(Streams, "to_claim", lambda _, items: list(tensors_in(items)))
    monkeypatch.setattr(Streams, "claim", lambda self, items: claimed.extend(self.to_claim(items)))
    batch = next(iter(ImageLoader(data, 4, 8, batch_transform=transform)))
    assert set(claimed) == {*batch.first(), batch.second}
