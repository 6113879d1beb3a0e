"""Reads byte ranges of numbered files, from a local disk or from a remote store."""
