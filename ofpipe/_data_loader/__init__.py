"""DataLoader: torch's own interface, with our pipeline under the datasets that we know."""
