"""Survival and classification models, feature selection, and their honest validation."""
