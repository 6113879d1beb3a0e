"""This back end decodes on a GPU, with our own kernels."""
