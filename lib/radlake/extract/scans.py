"""A scan as extraction takes it: its names, and the keys by which its volumes are read."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from radlake.imaging.volume import Volume
from radlake.normalize.scan import Scan
from radlake.normalize.sequences import is_enhanced, weighting
from radlake.normalize.tissues import TISSUES

Read: TypeAlias = Callable[[str], Volume]
"""Gives the volume that has a key."""


@dataclass(frozen=True, eq=False)
class PreparedScan:
    """A scan whose volumes all lie on one grid.

    Attributes:
        volumes: Keys of the image, and of the brain mask and tissue maps if any, by role.
        regions: Keys of the masks, by region.
        unit: The unit of its voxels, if that is known.
    """

    scan_id: str
    sequence: str
    phase: str
    modality: str | None
    volumes: dict[str, str]
    regions: dict[str, str]
    unit: str | None = None

    @property
    def has_tissues(self) -> bool:
        """Whether all its tissue maps were supplied."""
        return all(tissue in self.volumes for tissue in TISSUES)

    def load(self, read: Read, *, t1: Scan | None = None) -> Scan:
        """Gather the image and its companions."""
        volumes = {role: read(key) for role, key in self.volumes.items()}
        tissues = {tissue: volumes[tissue] for tissue in TISSUES if tissue in volumes}
        return Scan(volumes["image"], self.sequence, self.modality, volumes.get("brain_mask"), tissues, t1)


def tissue_lender(visit: Iterable[PreparedScan]) -> PreparedScan | None:
    """Choose a visit's T1-weighted scan: one with tissue maps, else one without contrast, if possible."""
    return min(
        (scan for scan in visit if weighting(scan.sequence) == "t1"),
        key=lambda scan: (not scan.has_tissues, is_enhanced(scan.sequence), scan.sequence, scan.phase),
        default=None,
    )
