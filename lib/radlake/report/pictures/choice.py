"""Lists what there is to look at, worst first, from metadata alone.

`overlays.html` draws 48 pictures in three planes, and lists the next 2,000. It needs no region.

| Picture | Shows |
|---|---|
| Region, brain mask | Its outline. A mask that several sequences share appears once. |
| Registration | The target's edges on the moved scan. |
| Bias field | Where the scan was too bright or too dark. Only for scans that registration did not move. |

Flagged pictures come first, and the report counts them. The rest follow with the centres taking turns.

- **Does not line up, or fit the head.** A shift of 5 mm fits about as well as none: see `agreement` in
  `preprocessing_quality`.
- **Identical image.** Another subject has the same voxels.
- **Unusual volume or bias field.** Its logarithm is over 3 robust SDs from the median of its kind.
- **Volume changed.** Placing a region on the image, or registering it, changed its volume by a factor over
  1.25.
- **Outside the field of view.** Under 99% of a region survived registration.
- **Border, pieces.** A region touches a face of the image, or is disconnected.
- **On background.** Over 10% of a region's voxels have the image's lowest value.

The last flag, and the fit of a brain mask in a study without preprocessing, are checked only in the pictures
that are drawn.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from radlake.keys import NONE
from radlake.report.source import Source

Kind = Literal["region", "brain mask", "registration", "bias field", "scan"]

READ = "scans regions prepared quality_figures"
LEAST_AGREEMENT = {"registration": 0.04, "brain mask": 0.01}
"""Of `radlake.imaging.agreement`. Real heads that lined up gave 0.15 and 0.03 at least."""
MISFITS = {"registration": "it does not line up with the target", "brain mask": "it does not fit the head"}
MISFIT_WEIGHT = 20.0


class Flag(NamedTuple):
    """A reason to look at a picture. Weights add up to its place in the list."""

    weight: float
    text: str


@dataclass(frozen=True)
class Picture:
    """Something to draw.

    Attributes:
        image_key: The image that features are computed from.
        other_key: The mask, the registration's target, or the image as delivered.
        measured: Whether preprocessing stored how well the two line up.
    """

    kind: Kind
    title: str
    image_key: str
    other_key: str
    measured: bool
    flags: tuple[Flag, ...]


class Listing(NamedTuple):
    """The first pictures, and the counts of all."""

    pictures: list[Picture]
    n_pictures: int
    n_flagged: int


# A size is unusual beyond three robust SDs of its logarithm. The floor on that SD keeps a slightly different
# one from standing out among near-equals.
_QUERY = f"""
WITH volumes_read AS MATERIALIZED (SELECT scan_id, role, name, key FROM prepared),
figures AS MATERIALIZED (
  SELECT scan_id, CASE WHEN step = 'regions' THEN part ELSE '' END AS region,
    min(value) FILTER (figure = 'covered') AS covered,
    min(value) FILTER (figure = 'volume_ratio') AS volume_ratio,
    min(value) FILTER (step = 'register' AND figure = 'agreement') AS alignment,
    min(value) FILTER (step = 'brain_mask' AND figure = 'agreement') AS brain_fit,
    min(value) FILTER (step IN ('brain_mask', 'brain_extraction') AND figure = 'volume_ml') AS brain_ml,
    max(value) FILTER (figure = 'field_sd') AS field_sd,
    bool_or(figure = 'supplied') AS moved, bool_or(figure = 'coverage') AS placed,
    bool_or(figure = 'stacks' AND value > 1) AS merged
  FROM quality_figures GROUP BY ALL
),
images AS MATERIALIZED (
  SELECT s.scan_id, person_id, centre, subject, visit, sequence, phase, v.key AS image_key,
    s.image_key AS delivered_key, f.* EXCLUDE (scan_id, region, covered, volume_ratio),
    count(DISTINCT person_id) OVER (PARTITION BY coalesce(image_digest, s.scan_id)) > 1 AS copied
  FROM scans s JOIN volumes_read v ON v.scan_id = s.scan_id AND v.role = 'image'
  LEFT JOIN figures f ON f.scan_id = s.scan_id AND f.region = ''
),
pairs AS MATERIALIZED (
  SELECT m.scan_id, 'region' AS kind, m.name AS region, m.key AS other_key, r.volume_ml AS size,
    r.volume_ml / nullif(r.source_volume_ml, 0) AS placed_ratio, f.volume_ratio, f.covered,
    r.touches_border, r.lesions
  FROM volumes_read m
  LEFT JOIN regions r ON r.scan_id = m.scan_id AND r.region = m.name
  LEFT JOIN figures f ON f.scan_id = m.scan_id AND f.region = m.name
  WHERE m.role = 'region'
  UNION ALL BY NAME
  SELECT scan_id, 'brain mask' AS kind, key AS other_key, brain_ml AS size, brain_fit AS agreement
  FROM volumes_read JOIN images USING (scan_id) WHERE role = 'brain_mask'
  UNION ALL BY NAME
  SELECT i.scan_id, 'registration' AS kind, t.image_key AS other_key, t.sequence AS target,
    i.alignment AS agreement
  FROM images i JOIN images t USING (person_id, visit, phase) WHERE i.moved AND t.placed AND NOT t.moved
  UNION ALL BY NAME
  SELECT scan_id, 'bias field' AS kind, delivered_key AS other_key, nullif(field_sd, 0) AS size
  FROM images WHERE field_sd IS NOT NULL AND NOT moved AND merged IS NOT TRUE
),
compared AS (
  SELECT *, ln(size) - median(ln(size)) OVER alike AS deviation,
    abs(deviation) / greatest(1.4826 * mad(ln(size)) OVER alike, if(kind = 'brain mask', 0.08, 0.3)) AS sds,
    median(agreement) OVER alike AS usual_agreement
  FROM (SELECT * REPLACE (coalesce(kind, 'scan') AS kind) FROM images LEFT JOIN pairs USING (scan_id))
  WINDOW alike AS (PARTITION BY kind, sequence, phase, region)
),
shared AS (
  SELECT kind, person_id, centre, subject, visit, phase, region, target,
    coalesce(other_key, image_key) AS other_key, if(kind = 'registration', scan_id, '') AS own,
    string_agg(sequence, ', ' ORDER BY sequence) AS sequences, min_by(image_key, sequence) AS image_key,
    bool_or(copied) AS copied, max(sds) AS sds, exp(max_by(deviation, sds)) AS relative,
    max(agreement) AS agreement, max_by(usual_agreement, agreement) AS usual_agreement,
    max_by(placed_ratio, abs(placed_ratio - 1)) AS placed_ratio, min(covered) AS covered,
    max_by(volume_ratio, abs(volume_ratio - 1)) AS volume_ratio,
    bool_or(touches_border) AS touches_border, max(lesions) AS lesions
  FROM compared WHERE $subject IS NULL OR subject = $subject GROUP BY ALL
),
flagged AS (
  SELECT *, list_filter([
    if(agreement < greatest((MAP {LEAST_AGREEMENT})[kind], 0.4 * usual_agreement),
      ({MISFIT_WEIGHT}, (MAP {MISFITS})[kind]), NULL),
    if(copied, (8, 'the image is identical to another subject''s'), NULL),
    if(sds > 3 AND (kind <> 'bias field' OR relative > 1), (least(sds, 8),
      printf('%.2g times the median %s', relative, if(kind = 'bias field', 'strength', 'volume'))), NULL),
    if(placed_ratio NOT BETWEEN 0.8 AND 1.25,
      (4, printf('its volume changed by %+.0f%% when placed on the image', 100 * placed_ratio - 100)), NULL),
    if(volume_ratio NOT BETWEEN 0.8 AND 1.25,
      (4, printf('its volume changed by %+.0f%% when registered', 100 * volume_ratio - 100)), NULL),
    if(covered < 0.99, (3, printf('only %.0f%% of it is in the field of view', floor(100 * covered))), NULL),
    if(touches_border, (2, 'it touches the image''s border'), NULL),
    if(lesions > 1, (least(1 + log2(lesions) / 2, 3), printf('%d disconnected pieces', lesions)), NULL)
  ]::STRUCT(weight DOUBLE, text VARCHAR)[], lambda flag: flag IS NOT NULL) AS flags,
    coalesce(list_sum([flag.weight FOR flag IN flags]), 0) AS weight,
    row_number() OVER (PARTITION BY person_id, kind ORDER BY sds DESC, sequences, other_key) AS repeat
  FROM shared
)
SELECT kind, centre, subject, visit, sequences, phase, region, target, image_key, other_key, flags,
  agreement IS NOT NULL AS measured, count(*) OVER () AS n_pictures,
  count(*) FILTER (weight > 0) OVER () AS n_flagged
FROM flagged
ORDER BY weight DESC, repeat,
  row_number() OVER (PARTITION BY kind, centre, repeat, weight ORDER BY sds DESC, person_id, other_key),
  kind, centre
LIMIT $most
"""


def list_pictures(lake: Source, *, most: int, subject: str | None = None) -> Listing:
    """List the heaviest flags first, then the rest, with the centres and kinds of picture taking turns."""
    rows = lake.rows(_QUERY, {"most": most, "subject": subject})
    pictures = []
    for row in rows:
        names = [row[part] for part in ("centre", "subject", "visit", "sequences", "phase", "region")]
        title = " / ".join(name for name in names if name not in (None, NONE))
        title += f" on {row['target']}" if row["target"] else ""
        flags = tuple(Flag(**flag) for flag in row["flags"])
        pictures.append(
            Picture(row["kind"], title, row["image_key"], row["other_key"], row["measured"], flags)
        )
    return Listing(pictures, *((rows[0]["n_pictures"], rows[0]["n_flagged"]) if rows else (0, 0)))
