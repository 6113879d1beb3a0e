"""Looks inside datasets. Only `preview` and `speed` import torch."""
