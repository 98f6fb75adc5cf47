"""The study file: types, validation and presets."""
