"""Turns feature tables and clinical sheets into scans, vectors and clinical values."""
