"""ImageLoader and its parts."""
