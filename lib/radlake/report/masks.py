"""Chooses the regions whose overlays are shown, and reads the voxels of those alone."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from radlake.keys import NONE
from radlake.report.overlays import draw_overlay, overlay_page
from radlake.report.source import Source
from radlake.report.suspicion import by_suspicion
from radlake.report.wording import Row

MAX_OVERLAYS = 48

_REGIONS = """
SELECT
  s.person_id, s.centre, s.subject, s.visit, s.sequence, s.phase, m.name AS region,
  i.key AS image_key, m.key AS mask_key, coalesce(r.touches_border, false) AS touches_border,
  r.volume_ml, nullif(r.source_volume_ml, 0) AS source_volume_ml, CAST(r.lesions AS DOUBLE) AS lesions,
  q.covered, q.volume_ratio, coalesce(d.n_sharing, 1) AS n_sharing
FROM prepared m
JOIN prepared i ON i.scan_id = m.scan_id AND i.role = 'image'
JOIN scans s ON s.scan_id = m.scan_id
LEFT JOIN regions r ON r.scan_id = m.scan_id AND r.region = m.name
LEFT JOIN (
  SELECT scan_id, part,
    min(value) FILTER (figure = 'covered') AS covered,
    min(value) FILTER (figure = 'volume_ratio') AS volume_ratio
  FROM quality_figures WHERE step = 'regions' GROUP BY ALL
) q ON q.scan_id = m.scan_id AND q.part = m.name
LEFT JOIN (SELECT image_digest, count(DISTINCT person_id) AS n_sharing FROM scans GROUP BY ALL) d
  ON d.image_digest = s.image_digest
WHERE m.role = 'region'
ORDER BY ALL
"""


def mask_page(name: str, lake: Source, locate: Callable[[Iterable[str]], Mapping[str, Any]]) -> bytes:
    """Return the page of the most suspicious regions of the study with this name."""
    regions = by_suspicion(lake.sql(_REGIONS))
    shown = regions.head(MAX_OVERLAYS).to_dict("records")
    cells = locate(row[column] for row in shown for column in ("image_key", "mask_key"))
    overlays = (
        draw_overlay(_title(row), cells[row["image_key"]].load(), cells[row["mask_key"]].load(), row["flags"])
        for row in shown
    )
    unshown = int((regions["weight"].iloc[MAX_OVERLAYS:] > 0).sum())
    return overlay_page(name, overlays, n_regions=len(regions), n_flagged=unshown)


def _title(row: Row) -> str:
    parts = [row[part] for part in ("centre", "subject", "visit", "sequence", "phase", "region")]
    return " / ".join(part for part in parts if part != NONE)
