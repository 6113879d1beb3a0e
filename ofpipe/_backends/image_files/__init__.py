"""Checks image files and opens them with Pillow, by rules that all back ends share."""
