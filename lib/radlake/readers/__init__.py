"""Readers of the files that centres deliver."""
