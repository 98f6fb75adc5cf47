"""Scores the lake's scans into `predictions`, from the features that extraction stored.

Each model scores every visit of its subgroup and cohort that has features; no outcome is needed. Variables
come from the lake. A second call computes nothing. The exit code is 3 when a visit is newly refused.

`predictions` holds the scores of the models in use at the last `radlake predict`, which drops the rows of
replaced models and corrected scans. The replaced models stay in MLflow.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from radlake.errors import RadlakeError
from radlake.lake.models import current_models, name_lists, read_bundle, select
from radlake.lake.record import Record
from radlake.lake.tasks import VECTOR_KEYS
from radlake.predict.visits import Scoring, members_of, score_visits, visits_query
from radlake.stages import models
from radlake.stages.cohort import cohort_table
from radlake.stages.context import Context

VISITS_PER_TASK = 1_000
MOST_IN_DRIVER = 10_000
"""Up to this many vectors are scored in less time than Spark takes to start."""

_PLAN = f"""
SELECT model, list(visit) AS visits,
  list_filter(flatten(list(visit.vectors)), lambda key: key IS NOT NULL) AS vector_keys
FROM (
  SELECT model, w AS visit, (row_number() OVER (PARTITION BY model) - 1) // {VISITS_PER_TASK} AS task
  FROM (FROM wanted ANTI JOIN predictions USING (key)) w
) GROUP BY model, task
"""
_CURRENT = "FROM predictions WHERE key IN (SELECT key FROM wanted) OR list_contains(?, model_key)"
_REFUSED = "SELECT DISTINCT model_key, scan_id, reason FROM predictions WHERE reason IS NOT NULL"


@dataclass(frozen=True)
class Scored:
    """What a call did.

    Attributes:
        model_keys: The `model_key` of the models that it used.
        newly_refused: How many visits it refused that were not refused for that reason before.
    """

    model_keys: list[str]
    newly_refused: int


def run(context: Context, record: Record, wanted: Mapping[str, str | None]) -> Scored:
    """Score the visits that have no current row, and drop the rows that are out of date.

    Args:
        wanted: Narrows the models by experiment, cohort, sequence, phase and region.
    """
    study, lake = context.study, context.lake
    if not record.is_current(study, "harmonize"):
        raise RadlakeError("The lake's features are not up to date; use `radlake run`, then predict.")
    models.update(context)
    chosen, cohort = select(lake, wanted), cohort_table(study, lake)
    bundles, parts = [read_bundle(lake, each.key) for each in chosen], []
    for position, bundle in enumerate(bundles):
        own = lake.arrow(*visits_query(bundle), members=members_of(study, bundle, cohort))
        parts.append(own.append_column("model", pa.repeat(position, len(own))))
    visits, refused = pa.concat_tables(parts), lake.arrow(_REFUSED)
    work = partial(score_visits, bundles, name_lists(lake))
    plan = lake.arrow(_PLAN, wanted=visits)
    quick = len(pc.list_flatten(plan[VECTOR_KEYS])) <= MOST_IN_DRIVER
    context.map(plan, Scoring, work, into=["predictions"], label="Scoring", quick=quick)
    others = [read_bundle(lake, each.key).origin for each in current_models(lake) if each not in chosen]
    context.publish("predictions", lake.arrow(_CURRENT, [others], wanted=visits))
    newly_refused = lake.arrow(f"{_REFUSED} EXCEPT FROM earlier", earlier=refused)
    return Scored([bundle.origin for bundle in bundles], len(newly_refused))
