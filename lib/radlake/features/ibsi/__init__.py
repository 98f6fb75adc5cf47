"""What only the IBSI standard has: its settings, its image processing and the kernels of its own families.

The general limits hold, and these besides:

- **Moran's I and Geary's C.** A bounding box of 16.8 million voxels, unless the region has under 18,000.
- **Local intensity.** 17 billion rows of its sphere in all: over 100 million voxels at 1 mm, 5 million at 0.2
  mm.
- **Diagnostics.** A whole resampled image of 67 million voxels.

A feature that would divide by zero is NaN with a reason: Moran's I, Geary's C and the centre of mass shift of
a flat or zero-sum region, the coefficients of variation and dispersion around 0, and the ellipsoid densities
of a region in one plane. GLCM and NGTDM are NaN when no two voxels are neighbours.
"""
