"""Holds the version of the installed Pillow, whose pixels ofpipe follows where releases differ."""

import PIL

PILLOW_VERSION = tuple(map(int, PIL.__version__.split(".")[:2]))
