"""Takes masks and boxes through an image's crop and through the geometry of its program."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ofpipe._plan import crops as plan
from ofpipe._plan.order import Integers
from ofpipe._plan.programs import PADDINGS, Floats, OperationKind, Programs

MaskValues = NDArray[np.int32]  # (height, width)

_GEOMETRIC = [int(OperationKind.FLIP), int(OperationKind.WARP), int(OperationKind.REFRAME)]
_TURNS = np.array([(False,) * 3, *plan.ORIENTATIONS.values()])  # by orientation


def without_turns(stored_sizes: NDArray[Any], crops: plan.Crops) -> tuple[NDArray[Any], plan.Crops]:
    """Returns the sizes and crops for targets that are upright already."""
    sizes, crops = plan.upright_sizes(stored_sizes, crops[:, plan.ORIENTATION]), crops.copy()
    crops[:, plan.ORIENTATION] = 1
    return sizes, crops


def cropped_mask(mask: NDArray[Any], crop: list[int], is_exact: bool) -> MaskValues:
    x, y, width, height, across, down, left, top, out_width, out_height, flip, orientation = crop
    transposed, mirror_x, mirror_y = plan.ORIENTATIONS[orientation]
    upright = (mask.T if transposed else mask)[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1]
    rows = y + _nearest(height, down, top, out_height, is_exact)
    columns = x + _nearest(width, across, left, out_width, is_exact)
    narrowed = upright[rows[0] : rows[-1] + 1].take(columns[::-1] if flip else columns, axis=1)
    return np.asarray(narrowed.astype(np.int32)[rows - rows[0]])


def _nearest(length: int, resized: int, first: int, count: int, is_exact: bool) -> Integers:
    """Returns each output's source pixel, in torch's own floats so that ties fall the same way."""
    outputs = np.arange(first, first + count, dtype=np.float32) + np.float32(is_exact / 2)
    sources = outputs * (np.float32(length) / np.float32(resized))
    return np.minimum(sources.astype(np.int64), length - 1)


def moved_mask(mask: MaskValues, operations: Floats, fill: int) -> MaskValues:
    for kind, *arguments in operations.tolist():
        if kind == OperationKind.FLIP:
            mask = mask[::-1] if arguments[0] else mask[:, ::-1]
        elif kind == OperationKind.WARP:
            image = Image.fromarray(mask)
            mask = np.asarray(
                image.transform(image.size, Image.Transform.AFFINE, arguments[:6], fillcolor=fill)
            )
        elif kind == OperationKind.REFRAME:
            mask = _reframed(mask, arguments, fill)
    return mask


def adds_pixels(shape: tuple[int, ...], operations: Floats) -> bool:
    """Tells whether a mask of that shape would get its fill anywhere."""
    if {OperationKind.WARP, OperationKind.REFRAME}.isdisjoint(operations[:, 0].tolist()):
        return False
    empty: Any = np.zeros(shape, np.uint8)
    return bool(moved_mask(empty, operations, 1).any())


def _reframed(mask: MaskValues, arguments: list[float], fill: int) -> MaskValues:
    left, top, width, height, mode = map(int, arguments[:5])
    below, right = top + height - mask.shape[0], left + width - mask.shape[1]
    widths = np.maximum([(-top, below), (-left, right)], 0)
    if widths.any():
        padding: Any = PADDINGS[mode]
        mask = np.pad(mask, widths, padding, **({} if mode else {"constant_values": fill}))
    return mask[max(top, 0) :, max(left, 0) :][:height, :width]


class MovingBoxes:
    """Moves the boxes of many samples. Like torchvision, it clips them after each step.

    Args:
        corners: It has the shape (boxes, 2, 2): the first corner and the last, each as x and y.
        owners: It gives the sample of each box.
    """

    def __init__(self, corners: Floats, owners: Integers) -> None:
        self.corners, self._owners = corners.copy(), owners
        self.is_kept = np.ones(len(owners), bool)
        self._sizes = np.zeros((len(owners), 2))

    def crop(self, stored_sizes: NDArray[Any], crops: plan.Crops) -> None:
        """Takes each box through the crop of its sample."""
        crops, self._sizes[:] = crops[self._owners], stored_sizes[self._owners]
        turns = _TURNS[crops[:, plan.ORIENTATION]]
        self.corners[turns[:, 0]] = self.corners[turns[:, 0], :, ::-1]
        self._sizes[turns[:, 0]] = self._sizes[turns[:, 0], ::-1]
        self._mirror(turns[:, 1], 0)
        self._mirror(turns[:, 2], 1)
        each = crops[:, None]
        in_window = self.corners - each[..., :2]
        resized = in_window * each[..., plan.RESIZED] / each[..., plan.WINDOW_SIZE]
        self.corners, self._sizes[:] = resized - each[..., plan.OFFSET], crops[:, plan.OUTPUT]
        self._clip()
        self._mirror(crops[:, plan.FLIP] != 0, 0)

    def run(self, programs: Programs) -> None:
        """Takes each box through the program of its sample, one operation of all at a time."""
        at, end = programs.bounds[self._owners, :2].T.copy()
        while len(boxes := np.flatnonzero(at < end)):
            operations = programs.operations[at[boxes]]
            at += 1
            for kind in _GEOMETRIC:
                if (chosen := operations[:, 0] == kind).any():
                    self._apply(kind, boxes[chosen], operations[chosen, 1:])
                    self._clip()

    def _apply(self, kind: int, boxes: Integers, arguments: Floats) -> None:
        if kind == OperationKind.FLIP:
            for axis in 0, 1:
                self._mirror(boxes[arguments[:, 0] == axis], axis)
        elif kind == OperationKind.REFRAME:
            self.corners[boxes] -= arguments[:, None, :2]
            self._sizes[boxes] = arguments[:, 2:4]
        else:  # the smallest upright box around the warped one
            backward = arguments[:, :6].reshape(-1, 2, 3)
            forward, corners = np.linalg.inv(backward[:, :, :2]), self.corners[boxes]
            centres = np.einsum("nij,nj->ni", forward, corners.mean(axis=1) - backward[:, :, 2])
            halves = np.einsum("nij,nj->ni", abs(forward), corners[:, 1] - corners[:, 0]) / 2
            self.corners[boxes] = np.stack([centres - halves, centres + halves], axis=1)

    def _mirror(self, boxes: NDArray[Any], axis: int) -> None:
        lengths = self._sizes[boxes, axis, None]
        self.corners[boxes, :, axis] = lengths - self.corners[boxes, ::-1, axis]

    def _clip(self) -> None:
        self.corners = self.corners.clip(0, self._sizes[:, None])
        self.is_kept &= (self.corners[:, 1] > self.corners[:, 0]).all(axis=1)
