"""Housekeeping that keeps every logged result reproducible."""

from radlake.lake import schemas, upkeep
from radlake.lake.record import Record
from radlake.stages.context import Context
from radlake.stages.pipeline import STAGES, run_locked, validate

_SUPERSEDED_TASKS = "SELECT DISTINCT task FROM {} EXCEPT SELECT key FROM current_tasks"
_UNUSED_VECTORS = """
SELECT key FROM vectors
EXCEPT SELECT key FROM current_vectors
EXCEPT SELECT unnest([mean_key, sd_key]) FROM perturbed
EXCEPT SELECT unnest(vector_keys) FROM result_subjects
"""


def run(context: Context, record: Record, *, keep_hours: int) -> None:
    """Compute again what a repair took out, drop what is superseded, merge small files, and vacuum."""
    lake, dropped = context.lake, 0
    if record.interrupted:
        validate(context.study)
        run_locked(context, record, [stage for stage in STAGES if stage in record.interrupted])
    # After an interrupted run, rows that are not current yet may be work worth keeping.
    if record.notice(context.study) is None:
        # The tasks' rows go first: a task that is found stored is taken to have its vectors.
        for name in (name for name, table in schemas.tables().items() if table.holds_tasks):
            upkeep.delete_rows(lake, name, "task", lake.arrow(_SUPERSEDED_TASKS.format(name))["task"])
        dropped = upkeep.delete_rows(lake, "vectors", "key", lake.arrow(_UNUSED_VECTORS)["key"])
    compacted = sum(upkeep.compact(lake, name) for name in schemas.tables())
    context.publish("volume_addresses", lake.address_rows())
    removed = sum(upkeep.vacuum(lake, name, keep_hours=keep_hours) for name in schemas.tables())
    context.say(
        f"Verified every data file. Dropped {dropped:,} superseded vectors, compacted {compacted} tables, "
        f"and removed {removed:,} files unused for over {keep_hours} h."
    )
