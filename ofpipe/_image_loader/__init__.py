"""Runs the epochs of ImageLoader."""
