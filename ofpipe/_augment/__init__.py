"""Holds the steps of augmentation, each of which has settings and draws its operations."""
