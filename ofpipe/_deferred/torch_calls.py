"""Notes torch's calls on a deferred tensor. A handler returns NotImplemented to have it made."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import torch

from ofpipe._deferred import levels
from ofpipe._deferred.levels import is_ordinary
from ofpipe._deferred.notes import TURN
from ofpipe._deferred.scope import current
from ofpipe._deferred.tensors import (
    DeferredTensor,
    TensorContent,
    TensorImage,
    content_of,
    new_tensor,
    tensor_in,
    write,
)

Handler = Callable[..., Any]

_CASTS = {"float": torch.float32, "half": torch.float16, "bfloat16": torch.bfloat16}
_MOST_ASSIGNMENTS = 8  # noting one costs more than doing it
_FLIPS = {-1: 2, -2: 4}  # from the axis to EXIF's number


def _handles(names: str) -> Callable[[Handler], Handler]:
    """Registers a handler, which is called with torch's function and then its arguments."""

    def register(handler: Handler) -> Handler:
        for name, owner in product(names.split(), [torch.Tensor, torch._C.TensorBase, torch]):
            if callable(function := getattr(owner, name, None)):
                DeferredTensor.handlers[function] = handler
        return handler

    return register


def _plain_content(tensor: Any) -> TensorContent | None:
    """Returns the content, except of torchvision's Image, which has its own rules for results."""
    return content_of(tensor) if getattr(tensor, "plain", None) is torch.Tensor else None


def on_levels(tensor: Any, in_place: bool, function: Callable[..., Any], *constants: Any) -> Any:
    """Notes an elementwise function. `constants` are its other operands, from `levels.as_key`."""
    if not (content := _plain_content(tensor)) or any(each is None for each in constants):
        return NotImplemented
    items = []
    for source, calls, before, assignments in content.items:
        if assignments or not (found := levels.apply(before, function, *constants)):
            return NotImplemented
        items.append(TensorImage(source, calls, found))
    if not in_place:
        is_last = len(content.shape) == 3 and items[0].levels.channels_last
        return new_tensor(TensorContent(items, content.shape, is_last))
    content.items = items
    return tensor


@_handles("add sub mul div true_divide clamp clip add_ sub_ mul_ div_ true_divide_ clamp_ clip_")
@_handles("__add__ __radd__ __sub__ __rsub__ __mul__ __rmul__ __truediv__")
@_handles("__iadd__ __isub__ __imul__ __itruediv__ __idiv__")
def _arithmetic(function: Any, *args: Any, **kwargs: Any) -> Any:
    content = _plain_content(args[0]) if args and not kwargs else None
    # In half precision, torch's vector and scalar loops need not round alike.
    if not content or content.dtype.itemsize == 2:
        return NotImplemented
    name = function.__name__
    in_place = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
    return on_levels(args[0], in_place, function, *map(levels.as_key, args[1:]))


@_handles("to float half bfloat16")
def _cast(function: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    if not (content := _plain_content(tensor)):
        return NotImplemented
    layout = kwargs.pop("memory_format", torch.preserve_format)
    keeps_layout = layout == torch.preserve_format or (
        layout == torch.contiguous_format and not content.channels_last
    )
    given = [*args, *kwargs.values()]
    if function.__name__ in _CASTS:
        given = [None] if given else [_CASTS[function.__name__]]
    (dtype, *others) = given or [content.dtype]
    if not keeps_layout or others or set(kwargs) - {"dtype"} or type(dtype) is not torch.dtype:
        return NotImplemented
    return tensor if dtype == content.dtype else on_levels(tensor, False, torch.Tensor.to, dtype)


@_handles("clone contiguous")
def _clone(function: Any, *args: Any, **kwargs: Any) -> Any:
    if kwargs or len(args) != 1 or not (content := _plain_content(args[0])):
        return NotImplemented
    if function is torch.Tensor.clone or function is torch.clone:
        return new_tensor(TensorContent(content.items, content.shape, content.channels_last))
    return args[0] if args[0].is_contiguous() else on_levels(args[0], False, function)


@_handles("requires_grad_")
def _without_gradient(function: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    is_off = len(args) == 1 and args[0] is False and not kwargs
    return tensor if is_off and content_of(tensor) else NotImplemented


@_handles("flip")
def _flip(function: Any, *args: Any, **kwargs: Any) -> Any:
    if kwargs or len(args) != 2 or type(args[1]) is not int or args[1] not in _FLIPS:
        return NotImplemented
    result = on_levels(args[0], False, _laid_out_as_flipped, args[1])
    if content := content_of(result):
        turn = TURN, _FLIPS[args[1]]
        content.items = [item._replace(calls=(*item.calls, turn)) for item in content.items]
    return result


def _laid_out_as_flipped(values: torch.Tensor, axis: int) -> torch.Tensor:
    """Returns the same values, in the layout that `flip` would give them."""
    return values.flip(axis).copy_(values)


@_handles("__setitem__")
def _assign(function: Any, tensor: Any, index: Any, value: Any) -> Any:
    """Notes `image[slices] = value`, which erases a patch, and does `batch[number] = image`."""
    if is_ordinary(tensor) and content_of(value) and _are_slices(index):
        return NotImplemented if _copy(function, tensor[index], value) is NotImplemented else None
    content, is_number = _plain_content(tensor), type(value) in (int, float)
    if not content or len(content.shape) != 3 or not _are_slices(index):
        return NotImplemented
    (item,) = content.items
    if not (is_number or is_ordinary(value)) or len(item.assignments) == _MOST_ASSIGNMENTS:
        return NotImplemented
    try:  # an assignment that would fail is left to torch
        values = torch.empty(() if is_number else value.shape, dtype=content.dtype, device="cpu")
        values[...] = value
        values.expand(values.new_empty(()).expand(content.shape)[index].shape)
    except (RuntimeError, IndexError, ValueError, OverflowError):
        return NotImplemented
    content.items = [item._replace(assignments=(*item.assignments, (index, values)))]
    return None


def _are_slices(index: Any) -> bool:
    """Tells whether an index has only integers, slices of integers, and ellipses."""
    if type(index) is tuple:
        return all(type(part) is not tuple and _are_slices(part) for part in index)
    if type(index) is slice:
        return all(n is None or type(n) is int for n in (index.start, index.stop, index.step))
    return index is ... or type(index) is int


@_handles("copy_")
def _copy(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Does `plain.copy_(deferred)`, straight into the plain tensor where the layouts allow that."""
    if kwargs or len(args) != 2 or not is_ordinary(out := args[0]):
        return NotImplemented
    if not (content := content_of(args[1])) or out.shape != content.shape:
        return NotImplemented
    if out.dtype != content.dtype or not out.is_contiguous():
        write([(content, values := content.empty_tensor())])
        return out.copy_(values)
    write([(TensorContent(content.items, content.shape, channels_last=False), out)])
    return out


def stacked(tensors: Any, *, collate_fn_map: Any = None) -> Any:
    """Notes torch.stack along a new first axis, or does it at once if some tensors are made.

    It also replaces torch's function for collating, which would take fresh shared memory.
    """
    if type(tensors) not in (list, tuple) or _keeps_wrappers(tensors):
        return NotImplemented
    contents = [content_of(each) for each in tensors]
    pairs = list(zip(contents, tensors, strict=True))
    if not all(content or is_ordinary(each) for content, each in pairs):
        return NotImplemented
    kinds = {
        (content.shape, content.dtype) if content else (tuple(each.shape), each.dtype)
        for content, each in pairs
    }
    if len(kinds) != 1:
        return NotImplemented
    ((shape, dtype),) = kinds
    shape = (len(tensors), *shape)
    if all(contents):
        items = [item for content in contents if content for item in content.items]
        return new_tensor(TensorContent(items, shape, channels_last=False))
    if not (scope := current.scope) or 0 in shape:
        return NotImplemented
    if len(shape) > 4 and not tensors[0].is_contiguous():  # torch may keep the channels last
        return NotImplemented
    out = tensor_in(scope.allocate, dtype, shape)
    if not any(contents):
        return torch.stack(list(tensors), out=out)
    targets = []
    for slot, (content, each) in zip(out, pairs, strict=True):
        if content:
            targets.append((TensorContent(content.items, content.shape, channels_last=False), slot))
        else:
            slot.copy_(each)
    write(targets)
    return out


def _keeps_wrappers(tensors: Sequence[Any]) -> bool:
    """Tells whether torchvision was told to wrap the results of functions on its Images."""
    wrappers = (each.plain for each in tensors if not _plain_content(each) and content_of(each))
    wrapper = next(wrappers, None)
    return wrapper is not None and type(torch.empty(1).as_subclass(wrapper) + 0) is not torch.Tensor


@_handles("stack")
def _stack(function: Any, *args: Any, **kwargs: Any) -> Any:
    tensors, *axis = args or ((),)
    axis += [kwargs.pop("dim")] if "dim" in kwargs else []
    is_first = not axis or (len(axis) == 1 and type(axis[0]) is int and axis[0] == 0)
    return stacked(tensors) if is_first and not kwargs else NotImplemented
