"""A user's own filter, named in a parameter file as `filter.py:LocalRange`."""

from scipy import ndimage

from radlake.features.filters import Filter


class LocalRange(Filter):
    """The largest intensity around each voxel, less the smallest."""

    name = "range"

    radius: int = 1

    @property
    def sentence(self):
        return f"the local range within {self.radius} voxels"

    def reach(self, spacing_mm):
        return (self.radius,) * 3

    def apply(self, voxels, spacing_mm):
        return ndimage.morphological_gradient(voxels, size=2 * self.radius + 1)
