"""The morning account: what each centre delivered, and what needs attention."""

from typing import Any

import pyarrow as pa

from radlake.ingest.rows import NO_REGION
from radlake.lake.reader import Lake
from radlake.lake.record import Record
from radlake.study.study import Study

STATUSES = ("accepted", "waiting", "ignored", "refused")
WHOLE_STUDY = "(all centres)"
"""The centre of an experiment's row in `deliveries`."""

_CENTRES = f"""
SELECT centre, coalesce(subjects, 0) AS subjects, coalesce(scans, 0) AS scans,
  {", ".join(f"coalesce({status}, 0) AS {status}" for status in STATUSES)}
FROM (
  SELECT centre, {", ".join(f"count(*) FILTER (status = '{status}') AS {status}" for status in STATUSES)}
  FROM deliveries GROUP BY centre
)
FULL JOIN (SELECT centre, count(DISTINCT subject) AS subjects, count(*) AS scans FROM scans GROUP BY centre)
USING (centre) ORDER BY centre
"""
_ATTENTION = """
SELECT centre, item, status, reason FROM deliveries WHERE status IN ('refused', 'waiting')
ORDER BY status, centre, item, reason
"""
_IGNORED = """
SELECT centre, reason, count(*) AS items, min(item) AS such_as FROM deliveries WHERE status = 'ignored'
GROUP BY ALL ORDER BY items DESC, centre, reason
"""
_WITHOUT_REGION = f"""
SELECT centre, count(*) AS images, min(item) AS such_as FROM deliveries
WHERE status = 'accepted' AND contains(reason, '{NO_REGION}') GROUP BY ALL ORDER BY centre
"""
_DRIFTED = """
SELECT centre, sequence, max(n_later) AS recent_subjects, max(shift_sd) AS shift_sd, min(p_value) AS p_value
FROM drift WHERE drifted GROUP BY ALL ORDER BY ALL
"""
_COUNTS = """
SELECT
  (SELECT count(*) FROM current_vectors) AS feature_vectors,
  (SELECT count(*) FROM experiment_cells WHERE role = 'cell') AS experiment_cells,
  (SELECT count(*) FROM frozen_fits) AS frozen_fits
"""


def centres(lake: Lake) -> list[dict[str, Any]]:
    """Count each centre's subjects, scans, and items of each status."""
    return lake.rows(_CENTRES)


def account(study: Study) -> dict[str, Any]:
    """Describe a lake as plain data, ready for JSON."""
    record, lake = Record.existing(study), Lake(study.lake)
    return {
        "study": study.name,
        "lake": study.lake,
        "last_run": record.last_run and record.last_run.model_dump(mode="json"),
        "notice": record.notice(study),
        **lake.rows(_COUNTS)[0],
        "centres": centres(lake),
        "drifted": lake.rows(_DRIFTED),
        **findings(lake),
    }


def findings(lake: Lake, deliveries: pa.Table | None = None) -> dict[str, list[dict[str, Any]]]:
    """List what needs attention, has no region or was ignored, in these `deliveries` or the lake's."""
    queries = {"attention": _ATTENTION, "without_region": _WITHOUT_REGION, "ignored": _IGNORED}
    with lake.cursor() as connection:
        connection.register("deliveries", lake.dataset("deliveries") if deliveries is None else deliveries)
        return {name: connection.sql(query).to_arrow_table().to_pylist() for name, query in queries.items()}
