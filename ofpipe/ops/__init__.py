"""Offers TensorFlow's image ops for torch tensors, with its numbers and gradients."""

from ofpipe.ops._crop_and_resize import crop_and_resize
from ofpipe.ops._patches import extract_image_patches
from ofpipe.ops._random_crop import random_crop

__all__ = ["crop_and_resize", "extract_image_patches", "random_crop"]
