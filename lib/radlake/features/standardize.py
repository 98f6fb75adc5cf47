"""PyRadiomics' `normalize` setting."""

import numpy as np

from radlake.features.settings import RegionSettings
from radlake.imaging.field import Array, Field, Floats


def standardize(image: Field, settings: RegionSettings) -> Field:
    """Apply PyRadiomics' `normalize`: a z-score over the whole image, clipped and then scaled."""
    total = squares = np.float64(0)
    level = float(image.read(np.s_[:1, :1, :1]).item())
    for _, slab in image.slabs():
        values = np.subtract(slab, level, dtype=np.float64).ravel()
        total, squares = total + values.sum(), squares + values @ values
    count = image.stored.size
    mean, spread = level + total / count, np.sqrt((squares - total * total / count) / (count - 1))
    limit = settings.remove_outliers or np.inf

    def step(voxels: Array) -> Array:
        scores = np.subtract(voxels, mean, dtype=np.float64) * (1 / spread)
        scaled: Floats = scores.clip(-limit, limit) * settings.normalize_scale
        return scaled

    return image.then(step)
