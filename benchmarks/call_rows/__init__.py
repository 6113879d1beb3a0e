"""Holds the rows of calls.py. Importing a module adds its rows to the table."""
