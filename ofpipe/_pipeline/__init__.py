"""Turns sample numbers into a batch, for every entry point."""
