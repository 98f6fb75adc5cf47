"""The scans that extraction reads, as the driver knows them: identities and the keys of their volumes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from radlake.imaging.volume import Volume
from radlake.keys import NONE
from radlake.lake.reader import Lake
from radlake.normalize.scan import Scan
from radlake.normalize.sequences import is_enhanced, weighting
from radlake.normalize.tissues import TISSUES

_SCANS = """
SELECT scan_id, person_id, centre, subject, visit, sequence, phase, modality
FROM scans WHERE image_key IS NOT NULL ORDER BY scan_id
"""


@dataclass(frozen=True, eq=False)
class PreparedScan:
    """One scan's row of `scans`, with its rows of `prepared`.

    Attributes:
        volumes: Keys of the image, and of the brain mask and tissue maps if any, by role.
        regions: Keys of the masks, by region.
    """

    scan_id: str
    person_id: str
    centre: str
    subject: str
    visit: str
    sequence: str
    phase: str
    modality: str | None
    volumes: dict[str, str]
    regions: dict[str, str]

    @property
    def item(self) -> str:
        """Its name in `deliveries`."""
        parts = (self.visit, self.sequence, self.phase)
        return "/".join([self.subject, *(part for part in parts if part != NONE)])

    @property
    def has_tissues(self) -> bool:
        """Whether all its tissue maps were supplied."""
        return all(tissue in self.volumes for tissue in TISSUES)

    def load(self, read: Callable[[str], Volume], *, t1: Scan | None = None) -> Scan:
        """Gather the image and its companions, given a function that decodes a volume by its key."""
        volumes = {role: read(key) for role, key in self.volumes.items()}
        tissues = {tissue: volumes[tissue] for tissue in TISSUES if tissue in volumes}
        return Scan(volumes["image"], self.sequence, self.modality, volumes.get("brain_mask"), tissues, t1)


def prepared_scans(lake: Lake) -> list[PreparedScan]:
    """List the scans that have a prepared image."""
    volumes: dict[str, dict[str, str]] = defaultdict(dict)
    regions: dict[str, dict[str, str]] = defaultdict(dict)
    for row in lake.rows("SELECT scan_id, role, name, key FROM prepared ORDER BY ALL"):
        if row["role"] == "region":
            regions[row["scan_id"]][row["name"]] = row["key"]
        else:
            volumes[row["scan_id"]][row["role"]] = row["key"]
    return [
        PreparedScan(**row, volumes=volumes[row["scan_id"]], regions=regions[row["scan_id"]])
        for row in lake.rows(_SCANS)
        if "image" in volumes[row["scan_id"]]
    ]


def tissue_lenders(scans: Iterable[PreparedScan]) -> dict[tuple[str, str], PreparedScan]:
    """Choose each visit's T1-weighted scan: one with tissue maps, else one without contrast, if possible."""
    lenders: dict[tuple[str, str], PreparedScan] = {}
    candidates = [scan for scan in scans if weighting(scan.sequence) == "t1"]
    for scan in sorted(
        candidates, key=lambda s: (not s.has_tissues, is_enhanced(s.sequence), s.sequence, s.phase)
    ):
        lenders.setdefault((scan.person_id, scan.visit), scan)
    return lenders
