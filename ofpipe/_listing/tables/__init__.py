"""Reads lists of images, and files of labels."""
