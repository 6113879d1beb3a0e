"""Holds the back end that decodes any format, and the rules for reading files with Pillow."""
