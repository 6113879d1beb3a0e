"""One module per kind of source. Each lists its images, and reads them in any order."""
