"""Lists a source's images with their labels, and reads them in any order. It writes no dataset."""
