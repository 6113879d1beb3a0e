"""What the tests of targets share."""

import torch

from ofpipe import Boxes, ImageLoader, Mask

SIZE = 40, 56
TARGETS = [Mask("mask", fill=-100), Boxes("xyxy", labels="classes")]


def samples(data, fields=TARGETS, **options):
    options = {"size": SIZE, "seed": 0, "dtype": torch.uint8} | options
    loader = ImageLoader(data, 7, fields=fields, with_index=True, with_window=True, **options)
    return [sample for batch in loader for sample in zip(*batch, strict=True)]
