"""Defines deferred tensors: images, or stacks of them, that become plain once they are made."""

import contextlib
import copyreg
import math
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from operator import getitem
from typing import Any, ClassVar, NamedTuple

import torch

from ofpipe._deferred.levels import Levels
from ofpipe._deferred.notes import Calls, Job, PixelSource, render
from ofpipe._deferred.scope import Allocate, Scope, current

_CPU = torch.device("cpu")
_NO_MEMORY = (
    "compiled code asked for the memory of an image that ofpipe's DataLoader has not made yet: "
    "pass it tensor.detach(), which makes the values"
)


class TensorImage(NamedTuple):
    """Describes one image of a deferred tensor."""

    source: PixelSource
    calls: Calls
    levels: Levels
    assignments: tuple[tuple[Any, torch.Tensor], ...] = ()  # of values to slices, which come last


class TensorContent:
    """Describes the values that a tensor shares with its aliases. The shape ends in (C, H, W)."""

    __slots__ = ("channels_last", "dtype", "items", "lock", "made", "shape")

    def __init__(
        self, items: list[TensorImage], shape: tuple[int, ...], channels_last: bool
    ) -> None:
        self.items, self.shape, self.dtype = items, shape, items[0].levels.dtype
        self.channels_last = channels_last  # only ever for a single image
        self.made: torch.Tensor | None = None
        self.lock = threading.Lock()  # for a dataset whose own threads share the tensor

    def strides(self) -> tuple[int, ...]:
        shape = self.shape
        if self.channels_last:
            return 1, shape[2] * shape[0], shape[0]
        if len(shape) == 3:
            return shape[1] * shape[2], shape[2], 1
        return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))

    def empty_tensor(self, allocate: Allocate | None = None) -> torch.Tensor:
        """Returns an empty tensor in this layout."""
        if allocate is None:
            return torch.empty_strided(self.shape, self.strides(), dtype=self.dtype, device="cpu")
        return tensor_in(allocate, self.dtype, self.shape, self.strides())


def tensor_in(
    allocate: Allocate, dtype: torch.dtype, shape: tuple[int, ...], strides: tuple[int, ...] = ()
) -> torch.Tensor:
    storage = allocate(math.prod(shape) * dtype.itemsize)
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape, strides)


def write(targets: Iterable[tuple[TensorContent, torch.Tensor]]) -> None:
    """Does the noted work of all contents at once. Each tensor has the layout of its content."""
    jobs: list[Job] = []
    assignments = []
    for content, out in targets:
        address, size = out.data_ptr(), out.nbytes // len(content.items)
        for number, item in enumerate(content.items):
            form = item.levels.formats[content.channels_last]
            jobs.append((item.source, item.calls, form, address + number * size, size))
            if item.assignments:
                image = out if out.ndim == 3 else out.flatten(0, -4)[number]
                assignments += [(image, *each) for each in item.assignments]
    if jobs:
        render(jobs)
    for image, index, values in assignments:
        image[index] = values


def make_contents(targets: Mapping[TensorContent, torch.Tensor]) -> None:
    """Writes each content to its tensor, which holds its values from then on."""
    write(targets.items())
    for content, out in targets.items():
        content.made, content.items = out, []


class _LikePlainClass(type(torch.Tensor)):  # type: ignore[misc]
    """Makes a class equal to the plain one, since torchvision finds dtypes and fills by type."""

    plain: type[torch.Tensor]

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.plain

    def __hash__(cls) -> int:
        return hash(cls.plain)

    def __repr__(cls) -> str:
        return repr(cls.plain)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls.plain(*args, **kwargs)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.plain)

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other, cls.plain)


copyreg.pickle(_LikePlainClass, lambda cls: (getitem, ((cls.plain,), 0)))


class DeferredTensor:
    """Makes a tensor class deferred, when it is mixed into torch's tensor or torchvision's Image.

    `handlers` has the functions that are noted. Any other first makes the tensors that it is given.
    """

    __slots__ = ()
    handlers: ClassVar[dict[Any, Callable[..., Any]]] = {}
    plain: ClassVar[type[torch.Tensor]]
    _content: TensorContent
    _reference: list[weakref.ref[Any]]

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in _NEED_NO_VALUES:
            with torch._C.DisableTorchFunctionSubclass():
                return function(*args, **kwargs)
        if (handler := cls.handlers.get(function)) and current.scope:
            result = handler(function, *args, **kwargs)
            if result is not NotImplemented:
                return result
        args, kwargs = _made((args, kwargs), _name_of(function), in_place=True)
        return function(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(
        cls, operator: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        """Catches what goes past `__torch_function__`, as torch.tensor and TorchScript do."""
        args, kwargs = _made((args, kwargs or {}), str(operator), in_place=False)
        return operator(*args, **kwargs)

    def as_subclass(self, cls: Any) -> Any:
        cls = getattr(cls, "plain", cls) if isinstance(cls, _LikePlainClass) else cls
        if current.scope and self._content.made is None and _can_defer(cls):
            return new_tensor(self._content, cls)
        return _made(self, "Tensor.as_subclass", in_place=True).as_subclass(cls)


_ATTRIBUTES = "shape ndim dtype device layout requires_grad is_cuda is_cpu is_nested is_sparse"
_ATTRIBUTES += " is_leaf"  # `swap_tensors` asks for it while the content's lock is held
_METHODS = "size dim ndimension numel nelement stride element_size is_floating_point is_contiguous"
_NEED_NO_VALUES = {
    *(getattr(torch.Tensor, name).__get__ for name in _ATTRIBUTES.split()),
    *(getattr(torch.Tensor, name) for name in [*_METHODS.split(), "__len__", "_use_count"]),
    torch.is_floating_point,
    torch.numel,
}


def _name_of(function: Any) -> str:
    name = getattr(function, "__name__", "a function")
    name = getattr(function.__self__, "__name__", name) if name == "__get__" else name
    return f"{'Tensor' if hasattr(torch.Tensor, name) else 'torch'}.{name}"


def _can_defer(cls: Any) -> bool:
    """Tells whether a class is torch's tensor, or torchvision's Image in a release with `wrap`."""
    is_image = (cls.__module__, cls.__name__) == ("torchvision.tv_tensors._image", "Image")
    return cls is torch.Tensor or (is_image and hasattr(cls, "wrap"))


@cache
def _class_for(plain: Any) -> Any:
    members = {"plain": plain} | ({"wrap": plain.wrap} if hasattr(plain, "wrap") else {})
    return _LikePlainClass(plain.__name__, (DeferredTensor, plain), members)


def new_tensor(content: TensorContent, plain: type[torch.Tensor] = torch.Tensor) -> Any:
    tensor: Any = torch.Tensor._make_wrapper_subclass(
        _class_for(plain), content.shape, content.strides(), dtype=content.dtype, device=_CPU
    )
    torch._C._set_storage_access_error_msg(tensor, _NO_MEMORY)  # where torch would crash
    tensor._content, tensor._reference = content, [weakref.ref(tensor)]
    if scope := current.scope:
        scope.tensors.append(tensor._reference)
    return tensor


def content_of(tensor: Any) -> TensorContent | None:
    """Returns the content of a tensor whose values are still to be made, and else None."""
    if isinstance(tensor, DeferredTensor) and tensor._content.made is None:
        return tensor._content
    return None


def plain_alias(tensor: DeferredTensor, values: torch.Tensor) -> torch.Tensor:
    """Returns a plain tensor on the memory of `values`, with the deferred one's attributes."""
    alias = values.detach() if tensor.plain is torch.Tensor else values.as_subclass(tensor.plain)
    attributes, ours = vars(tensor).items(), DeferredTensor.__annotations__
    vars(alias).update({key: value for key, value in attributes if key not in ours})
    return alias


def _made(value: Any, call: str, in_place: bool) -> Any:
    """Returns the value with plain tensors for the deferred ones in it.

    `call` names what needs them, for `stats`. With `in_place`, those objects become plain too.
    """
    if type(value) in (tuple, list):
        return type(value)([_made(each, call, in_place) for each in value])
    if type(value) is dict:
        return {key: _made(each, call, in_place) for key, each in value.items()}
    if isinstance(value, tuple | list) and any(isinstance(each, DeferredTensor) for each in value):
        return _made(tuple(value), call, in_place)
    if not isinstance(value, DeferredTensor) or not (content := vars(value).get("_content")):
        return value
    with content.lock, torch.inference_mode(False):  # the tensor may outlast that mode
        if content.made is None:
            if len(content.shape) == 3:  # a stack is a finished batch, and counts as fast
                content.items[0].source.leave_fast_way(call)
            make_contents({content: content.empty_tensor()})
        if not in_place:
            return content.made
        return _become_plain(value) if isinstance(value, DeferredTensor) else value


def _become_plain(tensor: Any) -> torch.Tensor:
    """Turns the tensor into a plain one, or returns an alias if torch holds it elsewhere."""
    plain = plain_alias(tensor, tensor._content.made)
    tensor._reference.clear()
    with contextlib.suppress(RuntimeError):
        torch.utils.swap_tensors(tensor, plain)
        return tensor  # type: ignore[no-any-return]
    tensor._reference.append(weakref.ref(tensor))  # for another try at the batch's end
    return plain


def make_survivors(scope: Scope, allocate: Allocate | None, batch: Any = None) -> Any:
    """Makes all tensors that are still in use, together, and turns them into plain ones.

    Returns the batch, with aliases for any that torch would not turn.
    """
    alive = [each[0]() for each in scope.tensors if each]
    alive = [tensor for tensor in alive if tensor is not None]
    pending = dict.fromkeys(filter(None, map(content_of, alive)))
    make_contents({content: content.empty_tensor(allocate) for content in pending})
    unturned = [tensor for tensor in alive if _become_plain(tensor) is not tensor]
    return _made(batch, "", in_place=True) if unturned else batch
