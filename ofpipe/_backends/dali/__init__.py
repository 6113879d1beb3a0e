"""This back end decodes on a GPU, through DALI."""
