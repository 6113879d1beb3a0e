"""Encoded images and their crops in; pixels and per-image failures out."""
