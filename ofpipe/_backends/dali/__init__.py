"""Holds the back end that decodes on a GPU through DALI."""
