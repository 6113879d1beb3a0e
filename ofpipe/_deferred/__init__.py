"""Defers pixel work: images and tensors note the calls on them, and the core does all at once."""
