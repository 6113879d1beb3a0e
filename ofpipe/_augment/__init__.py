"""The steps of augmentation: their settings, and how each draws its operations."""
