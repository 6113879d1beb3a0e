"""Images and tensors that note the calls on them, until the core does all that work at once."""
