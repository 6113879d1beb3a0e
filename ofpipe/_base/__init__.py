"""Holds what every layer needs: checks, errors, limits, memory, threads, host and ranks."""
