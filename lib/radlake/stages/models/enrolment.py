"""Teaches a model the batch levels that the frozen harmonization knows and its training did not see."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import pandas as pd

from radlake.errors import listing
from radlake.harmonize.batches import RELIABLE_BATCH, without_small_levels
from radlake.keys import digest
from radlake.predict.bundle import Bundle, Enrolment
from radlake.predict.scoring import batch_labels
from radlake.stages.context import Context
from radlake.stages.harmonize.cells import STAGE
from radlake.stages.harmonize.fitting import Details, stored_fits
from radlake.stages.models.visits import Roster, Visits

MOST_CALIBRATION_VISITS = 2_000
"""Of each new combination of levels. It bounds the features that the driver reads."""

_VECTORS = "SELECT key, names_key, vector FROM vectors WHERE key IN (SELECT unnest(?::VARCHAR[]))"


class Enroller:
    """Enrols levels in models, each from the lake's scans of that level. No outcome is read."""

    def __init__(self, context: Context) -> None:
        self._context, self._roster = context, Roster(context.study, context.lake)

    def enrol(self, bundle: Bundle) -> tuple[Bundle, set[str]]:
        """Return the model with the levels that are due, and the people that they were learned from."""
        batches = [batch for block in bundle.blocks for batch in block.harmonization.batches]
        if not any(self._accepted[b.variable].difference(b.levels, b.pooled) for b in batches):
            return bundle, set()
        visits = self._roster.visits(bundle)
        visits = visits.take(self._calibration(bundle, visits))
        if visits.about.empty:
            return bundle, set()
        vectors = self._context.lake.sql(_VECTORS, [visits.stored_keys()]).drop_duplicates("key")
        features = visits.features(bundle.blocks, vectors)
        wider = bundle.model_copy(update={"recipe": bundle.recipe.enrol(features, visits.covariates)})
        key = digest(visits.stored_keys(), visits.covariates.to_json())
        added = [Enrolment(variable=name, level=level, key=key) for name, level in _added(bundle, wider)]
        levels = listing(f"{each.variable} '{each.level}'" for each in added)
        self._context.say(
            f"Enrolled {levels} in the model {bundle.summary.name}. Earlier risks are unchanged."
        )
        enrolments = (*bundle.enrolments, *added)
        return wider.model_copy(update={"enrolments": enrolments}), set(visits.about["person_id"])

    @cached_property
    def _accepted(self) -> dict[str, set[str]]:
        """The levels that `radlake freeze` and `radlake enrol` have accepted, by batch variable."""
        levels: dict[str, set[str]] = defaultdict(set)
        if frozen := self._context.frozen(STAGE):
            for row in stored_fits(self._context, frozen.values(), "details").values():
                for batch in Details.model_validate_json(row["details"]).batches:
                    levels[batch.variable].update(batch.levels)
        return levels

    def _calibration(self, bundle: Bundle, visits: Visits) -> pd.Index:
        """Pick the complete visits that bring new levels, all of them accepted and numerous enough."""
        usable, new = visits.vector_keys.notna().all(axis="columns"), {}
        for block in bundle.blocks:
            labels = batch_labels(block, visits.covariates)
            for batch in block.harmonization.batches:
                own = labels[batch.variable]
                usable &= own.isin([*batch.levels, *self._accepted[batch.variable]])
                new[block.prefix + batch.variable] = own.mask(own.isin(batch.levels))
        levels = pd.DataFrame(new)[usable].dropna(how="all")
        levels = levels.groupby(list(levels), dropna=False).head(MOST_CALIBRATION_VISITS)
        return without_small_levels(levels, RELIABLE_BATCH)


def _added(before: Bundle, after: Bundle) -> Iterator[tuple[str, str]]:
    for old, new in zip(before.blocks, after.blocks, strict=True):
        for narrow, wide in zip(old.harmonization.batches, new.harmonization.batches, strict=True):
            yield from ((old.prefix + wide.variable, level) for level in wide.levels[len(narrow.levels) :])
