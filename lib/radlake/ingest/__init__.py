"""Decides which delivered files make each person's scans, regions and clinical rows."""
