"""This back end decodes any format, and is the reference for the others."""
