"""The feature engine: PyRadiomics 3.0.1's names and numbers, computed with NumPy and Numba."""
