"""Decodes image files to the pixels of their crops, and notes which of them fail."""
