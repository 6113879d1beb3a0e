"""Holds the back end that decodes on a GPU with our own kernels."""
