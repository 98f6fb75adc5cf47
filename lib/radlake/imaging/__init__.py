"""Geometry and preprocessing of images."""
