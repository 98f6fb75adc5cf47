"""Synthetic cohorts, written as the files that centres would deliver."""
