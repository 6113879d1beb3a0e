"""Where samples come from: the interface, the table of samples, and a file per kind."""
