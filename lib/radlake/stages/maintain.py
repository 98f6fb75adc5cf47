"""Housekeeping that keeps every logged result reproducible."""

from radlake.lake import schemas, upkeep
from radlake.lake.record import Record
from radlake.stages.context import Context

# A refusal has no names_key. It stays, so that the case is not tried again.
_UNUSED_VECTORS = """
SELECT key FROM vectors WHERE names_key IS NOT NULL
EXCEPT SELECT key FROM current_vectors
EXCEPT SELECT unnest(vector_keys) FROM result_subjects
"""


def run(context: Context, record: Record, *, keep_hours: int) -> None:
    """Drop superseded vectors that no result read, merge small files, and vacuum."""
    lake, dropped = context.lake, 0
    # After an interrupted run, vectors that are not current yet may be work worth keeping.
    if record.notice(context.study) is None and (unused := lake.arrow(_UNUSED_VECTORS)):
        upkeep.delete_keys(context.spark, lake, "vectors", unused)
        dropped = len(unused)
    scattered = [name for name in schemas.tables() if upkeep.count_small_files(lake, name) > 2]
    for name in scattered:
        with upkeep.rewriting(context.spark, lake, name) as table:
            table.optimize().executeCompaction()
    removed = sum(upkeep.vacuum(lake, name, keep_hours=keep_hours) for name in schemas.tables())
    context.say(
        f"Dropped {dropped:,} superseded vectors, compacted {len(scattered)} tables, "
        f"and removed {removed:,} files unused for over {keep_hours} h."
    )
