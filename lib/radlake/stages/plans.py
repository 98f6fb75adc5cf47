"""What the stages' plans share. A plan has a row per task, whose `key` hashes all that it depends on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from radlake.errors import DamageError
from radlake.imaging.volume import Volume
from radlake.lake.voxels import Address
from radlake.readers.centres import centre_spellings
from radlake.stages.centres import known_centres
from radlake.stages.cohort import people_held_out
from radlake.stages.context import Context

ITEM = "concat_ws('/', subject, nullif(visit, 'none'), nullif(sequence, 'none'), nullif(phase, 'none'))"
"""The SQL for a scan's name in `deliveries`."""

ADDRESSES = """
SELECT person_id, map_from_entries(coalesce(list((key, address)) FILTER (key IS NOT NULL), [])) AS addresses
FROM addresses RIGHT JOIN (SELECT DISTINCT person_id FROM batch) USING (person_id) GROUP BY person_id
"""
"""The SQL for where the volumes of each person in a batch are stored."""

PREPARED_SCAN = """struct_pack(scan_id, sequence, phase, modality, volumes, regions := masks, unit)"""
"""The SQL for a `PreparedScan`, given a row of `prepared_scans`."""


def prepared_scans(volumes: str = "prepared") -> str:
    """Return the SQL for the scans among some rows of `prepared`, with their `volumes` and `masks`."""
    return f"""
        SELECT scan_id, person_id, centre, subject, visit, sequence, phase, modality, unit, volumes,
          coalesce(masks, MAP {{}}) AS masks
        FROM scans JOIN (
          SELECT scan_id,
            map_from_entries(list_sort(list((role, key)) FILTER (role <> 'region'))) AS volumes,
            map_from_entries(list_sort(list((name, key)) FILTER (role = 'region'))) AS masks
          FROM {volumes} GROUP BY scan_id HAVING bool_or(role = 'image')
        ) USING (scan_id)
    """


@dataclass(frozen=True)
class Located:
    """The part of a task that says where its person's volumes are stored, by key."""

    addresses: dict[str, Address]

    def read(self, key: str) -> Volume:
        """Fetch and decode a volume."""
        if key not in self.addresses:
            raise DamageError(f"the table volumes lacks the row {key}")
        return self.addresses[key].load()


def reading(work: Callable[..., Any], **settings: Any) -> Callable[[Any], Any]:
    """Turn `work(task, read_volume, **settings)` into a function of the task alone, for `Context.map`."""
    return lambda task: work(task, task.read, **settings)


def pending(context: Context, plan: pa.Table, table: str) -> pa.Table:
    """Return the tasks of a plan whose results are not in a table yet, sorted by person.

    Sorting keeps a person's rows in few files, so that correcting or forgetting them rewrites little.
    """
    query = (
        f"FROM plan ANTI JOIN (SELECT DISTINCT task AS key FROM {table}) USING (key) ORDER BY person_id, key"
    )
    return context.lake.arrow(query, plan=plan)


def make_current(context: Context, stage: str, plan: pa.Table) -> None:
    """Have the views show the rows of these tasks, and of no other task of the stage."""
    context.publish("current_tasks", plan.select(["key", "person_id"]), stage)


def retire(context: Context, stage: str) -> None:
    """Hide a step's rows from the views, after the step was turned off in the study file."""
    left = " UNION ALL ".join(
        f"SELECT 1 FROM {name} WHERE stage = $stage" for name in ("current_tasks", "deliveries")
    )
    if context.lake.rows(f"{left} LIMIT 1", {"stage": stage}):
        context.publish("current_tasks", [], stage)
        context.account(stage, [])


def reference_scans(context: Context) -> pa.Table:
    """Return the `scan_id` of the scans that population fits may learn from; none is in a test set."""
    query = """
        SELECT scan_id FROM scans ANTI JOIN held_out USING (person_id)
        WHERE (len($centres) = 0 OR list_contains($centres, centre))
          AND (len($subjects) = 0 OR list_contains($subjects, subject))
    """
    reference = context.study.reference
    known = known_centres(context.study, context.lake) if reference.centres else ()
    centres = list(centre_spellings(reference.centres, known).values())
    held_out = pa.table({"person_id": pa.array(people_held_out(context.study, context.lake), pa.string())})
    params = {"centres": centres, "subjects": list(reference.subjects)}
    return context.lake.arrow(query, params, held_out=held_out)
