"""Makes datasets and their indexes. Nothing here imports torch."""
