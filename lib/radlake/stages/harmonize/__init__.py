"""Harmonizes every cell's feature vectors, and publishes what was learned on the way."""

from radlake.stages.context import Context
from radlake.stages.harmonize import diagnostics, drift
from radlake.stages.harmonize.cohort import STAGE, Cohort
from radlake.stages.harmonize.fitting import settle_fits
from radlake.stages.harmonize.scoring import harmonize_scans, refusals
from radlake.stages.plans import make_current


def run(context: Context) -> None:
    """Make the missing fits and harmonized vectors, and make them current."""
    cohort = Cohort(context)
    fits = settle_fits(context, cohort)
    make_current(context, STAGE, harmonize_scans(context, cohort, fits))
    context.publish_fits("current_fits", {fit.slot: fit.key for fit in fits}, STAGE)
    context.publish("drift", drift.check(context, cohort, fits))
    diagnostics.publish(context, cohort, fits)
    context.account(STAGE, refusals(context, cohort, fits))
