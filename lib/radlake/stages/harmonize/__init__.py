"""Harmonizes every cell's feature vectors, and publishes what was learned on the way."""

from radlake.stages.context import Context
from radlake.stages.harmonize import diagnostics, drift
from radlake.stages.harmonize.cells import STAGE, load_cells
from radlake.stages.harmonize.fitting import settle_fits
from radlake.stages.harmonize.scoring import harmonize_scans


def run(context: Context) -> None:
    """Make the missing fits and harmonized vectors, and publish the current ones."""
    fits = settle_fits(context, load_cells(context))
    vectors, account = harmonize_scans(context, fits)
    drifts, drift_keys = drift.check(context, vectors)
    context.publish("current_vectors", [row for each in vectors for row in each.current_rows()], STAGE)
    keys = {fit.slot: fit.key for fit in fits} | drift_keys
    context.publish("current_fits", [{"slot": slot, "key": key} for slot, key in keys.items()], STAGE)
    context.publish("drift", drifts)
    diagnostics.publish(context, fits)
    context.account(STAGE, account)
