"""Gives the samples of a Manifest their masks and boxes."""
