"""Pins the population fits, so that later deliveries move no earlier row."""

from radlake.errors import RadlakeError
from radlake.lake.record import Record
from radlake.options import current_defaults
from radlake.stages.context import Context

_PINNED = """
SELECT stage, slot, key FROM current_fits SEMI JOIN (SELECT key FROM fits WHERE reason IS NULL) USING (key)
UNION ALL
SELECT stage, slot, key FROM frozen_fits ANTI JOIN current_fits USING (stage, slot)
"""


def run(context: Context, record: Record) -> None:
    """Pin today's landmarks, templates, harmonization estimates and models, and the defaults behind them."""
    if not record.is_current(context.study, "harmonize"):
        raise RadlakeError("The fits are not up to date; use `radlake run`, then freeze.")
    pinned = context.lake.arrow(_PINNED)
    if record.defaults is None and len(pinned):
        record.defaults = current_defaults()
        record.write(context.study)
    context.publish("frozen_fits", pinned)
    context.say(f"Froze {len(pinned):,} fits." if pinned else "This study has no population fits to freeze.")


def release(context: Context, record: Record) -> None:
    """Unpin every fit, and the defaults."""
    context.before_commit = lambda: record.outdate(context.study, "extract")
    context.publish("frozen_fits", [])
    record.defaults = None
    context.say("Released the fits. The next run learns them again from the reference set.")
