from typing import Any

# A contiguous CPU tensor or array. Batches are (count, planes, height, width, depth), indices
# int64, images float32 or uint8, and all else float32; see ops/crop_and_resize.h.
_Dense = Any

def sample(
    images: _Dense,
    indices: _Dense,
    ys: _Dense,
    xs: _Dense,
    nearest: bool,
    fill: float,
    crops: _Dense,
    threads: int,
) -> None: ...
def image_gradient(
    gradient: _Dense,
    indices: _Dense,
    ys: _Dense,
    xs: _Dense,
    nearest: bool,
    result: _Dense,
    threads: int,
) -> None: ...
def position_gradients(
    gradient: _Dense,
    images: _Dense,
    indices: _Dense,
    ys: _Dense,
    xs: _Dense,
    by_y: _Dense,
    by_x: _Dense,
    threads: int,
) -> None: ...
