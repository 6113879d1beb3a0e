"""Reads and writes the OFRecord format: part files, their records and their index."""
