"""The one way from sample numbers to a batch, which every front takes."""
