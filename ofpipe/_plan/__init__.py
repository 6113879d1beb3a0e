"""Computes order, crops and programs as pure functions of seed, epoch and position."""
