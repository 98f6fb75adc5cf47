"""The first part of the evaluate stage: an ICC for each cell, source of variation and feature."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from radlake.keys import digest
from radlake.lake.status import WHOLE_STUDY
from radlake.robustness import repeats
from radlake.robustness.members import repeat_groups
from radlake.robustness.options import RATED_BY, Robustness
from radlake.stages.cohort import cohort_table, people_held_out
from radlake.stages.context import Context
from radlake.stages.plans import make_current, pending, retire

STAGE, PERTURB = "robustness", "perturb"


def run(context: Context) -> None:
    """Perturb the scans that are new, and aggregate the repeats of each cell whose people have changed."""
    study, lake, settings = context.study, context.lake, context.study.robustness
    if not settings.perturbations:
        retire(context, PERTURB)
    if not settings.sources:
        retire(context, STAGE)
        return
    cohort = cohort_table(study, lake)
    # The ICCs help to choose a method, so a test set has no part in them.
    cohort = cohort[~cohort["person_id"].isin(people_held_out(study, lake))]
    if settings.perturbations:
        from radlake.stages import perturb  # Slow to import, and most studies do without it.

        perturb.run(context, PERTURB, pa.table({"scan_id": pa.array(cohort.index, pa.string())}))
    salt = digest(repeats.ALGORITHM, context.record.repairs)
    groups = repeat_groups(lake, settings, cohort["person_id"], harmonized=True, salt=salt)
    plan = groups.append_column("person_id", pa.nulls(len(groups), pa.string()))
    due = pending(context, plan, "iccs").drop_columns("person_id")
    names = {key: lake.feature_names(key) for key in pc.list_flatten(due["names_keys"]).unique().to_pylist()}
    context.map(due, repeats.Group, partial(repeats.measure, names), into=["iccs"], label="Computing ICCs")
    make_current(context, STAGE, plan)
    context.account(STAGE, list(_without_repeats(settings, groups)))


def _without_repeats(settings: Robustness, groups: pa.Table) -> Iterator[dict[str, str]]:
    """Refuse each list of repeats that nobody has, which is most likely a misspelt name."""
    found = groups.group_by(["source", "region"]).aggregate([]).to_pylist()
    for source, names in settings.compared():
        regions = [row["region"] for row in found if row["source"] == source]
        if not regions or (source == "readers" and names[0] not in regions):
            yield {
                "centre": WHOLE_STUDY,
                "item": f"robustness.{source}",
                "status": "refused",
                "reason": f"nobody in the cohort has features for every {RATED_BY[source]} of "
                f"{', '.join(names)}; spell them as the features view does, or deliver the repeats",
            }
