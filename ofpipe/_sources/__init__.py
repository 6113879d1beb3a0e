"""Finds each sample's bytes and seek points, in OFRecord parts, listed files or memory."""
