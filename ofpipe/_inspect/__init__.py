"""Looks inside datasets. Only `preview` and `speed` import torch."""

from ofpipe._inspect import records as reading  # noqa: F401  # a test of the pipeline patches this
