"""The shape of a region in three dimensions."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING

from radlake.features.families.base import IbsiFamily, PyRadiomicsFamily, Table

if TYPE_CHECKING:
    from radlake.features.measure import Sample

TABLE = Table("""
    volume               RNU0  MeshVolume
    vol_approx           YEKZ  VoxelVolume
    area_mesh            C0JK  SurfaceArea
    av                   2PR5  SurfaceVolumeRatio
    comp_1               SKGS  Compactness1
    comp_2               BQWJ  Compactness2
    sph_dispr            KRCK  SphericalDisproportion
    sphericity           QCFX  Sphericity
    asphericity          25C7  -
    com                  KLMA  -
    diam                 L0JK  Maximum3DDiameter
    pca_maj_axis         TDIC  MajorAxisLength
    pca_min_axis         P9VJ  MinorAxisLength
    pca_least_axis       7J51  LeastAxisLength
    pca_elongation       Q3CK  Elongation
    pca_flatness         N17B  Flatness
    vol_dens_aabb        PBX1  -
    area_dens_aabb       R59B  -
    vol_dens_aee         6BDE  -
    area_dens_aee        RDD2  -
    vol_dens_conv_hull   R3ER  -
    area_dens_conv_hull  7T7F  -
    integ_int            99N0  -
    moran_i              N365  -
    geary_c              NPT7  -
    -                    -     Maximum2DDiameterSlice   diam_0
    -                    -     Maximum2DDiameterColumn  diam_1
    -                    -     Maximum2DDiameterRow     diam_2
""")
_UNSTANDARDISED = ("vol_dens_ombb", "area_dens_ombb", "vol_dens_mvee", "area_dens_mvee")


class Shape(PyRadiomicsFamily):
    """PyRadiomics' class. Three features are functions of Sphericity, and computed only on request."""

    name = "shape"
    table = TABLE
    reads = "mask"
    on_request = ("Compactness1", "Compactness2", "SphericalDisproportion")

    def measure(self, sample: Sample) -> Mapping[str, float]:
        """Measure the mesh and the principal axes."""
        from radlake.features.shape import level_diameter, measures

        return measures(sample.outline) | {
            f"diam_{axis}": level_diameter(sample.outline, axis) for axis in range(3)
        }


class Morphology(IbsiFamily):
    """IBSI's family, in which four features also read the unfiltered intensities."""

    name = "morph"
    sentence = "morphology"
    table = TABLE
    reads = "image"
    removed = MappingProxyType({tag: f"IBSI has not standardised {tag}" for tag in _UNSTANDARDISED})

    def measure(self, sample: Sample) -> Mapping[str, float]:
        """Measure the mask, and how the intensities lie in it."""
        from radlake.features.ibsi.morphology import convexity, geometry, mass_features

        found = geometry(sample.outline) | mass_features(sample.source.scan, *sample.setting[:2])
        if any(name.endswith("conv_hull") for name in self.wanted):
            found |= convexity(sample.outline)
        if {"moran_i", "geary_c"}.intersection(self.wanted):
            from radlake.features.ibsi.autocorrelation import moran_and_geary

            found["moran_i"], found["geary_c"] = moran_and_geary(sample.source.scan)
        return found

    def why_undefined(self, feature: str) -> str:
        """Name the zero that it divides by."""
        causes = {"com": "the intensities add up to 0", "moran_i": "all intensities are equal"}
        cause = causes.get(feature.replace("geary_c", "moran_i"), "the region's voxels lie in one plane")
        return f"morph_{feature} is undefined: {cause}"
