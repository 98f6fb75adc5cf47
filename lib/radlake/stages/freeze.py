"""Pins the population fits, so that later deliveries move no earlier row."""

from radlake.errors import RadlakeError
from radlake.lake.record import Record
from radlake.stages.context import Context

_PINNED = """
SELECT stage, slot, key FROM current_fits SEMI JOIN (FROM fits WHERE estimates IS NOT NULL) USING (key)
UNION ALL
SELECT stage, slot, key FROM frozen_fits ANTI JOIN current_fits USING (stage, slot)
"""


def run(context: Context, record: Record) -> None:
    """Pin today's landmarks, templates, harmonization estimates and models."""
    if not record.is_current(context.study, "harmonize"):
        raise RadlakeError("The fits are not up to date; use `radlake run`, then freeze.")
    pinned = context.lake.rows(_PINNED)
    context.publish("frozen_fits", pinned)
    context.say(f"Froze {len(pinned):,} fits." if pinned else "This study has no population fits to freeze.")


def release(context: Context, record: Record) -> None:
    """Unpin every fit."""
    context.before_commit = lambda: record.outdate(context.study, "extract")
    context.publish("frozen_fits", [])
    context.say("Released the fits. The next run learns them again from the reference set.")
