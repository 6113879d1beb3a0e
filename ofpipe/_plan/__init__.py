"""Which samples, which windows, which flips: pure functions of seed, epoch and position."""
