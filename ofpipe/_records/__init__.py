"""Part files and their index: bytes and features, no pixels."""
