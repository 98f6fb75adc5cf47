"""The extract stage: from prepared volumes to a vector per region, normalization and discretization.

One pass over the voxels fits each visit's maps and computes its features. While anything is still to be
learned from the reference set, a survey of that set comes first.
"""

import pyarrow as pa

from radlake.errors import StudyError
from radlake.extract.methods import Measuring
from radlake.stages.context import Context
from radlake.stages.extract.standards import STAGE, learn_population
from radlake.stages.extract.visits import Visits
from radlake.stages.plans import ITEM, make_current

COLLAPSED_LEVELS = 2

_REMARKS = f"""
SELECT centre, concat_ws('/', {ITEM}, nullif(region, 'none')) AS item, status, person_id,
  CASE WHEN len(labels) IN (0, $n_normalizations) THEN reason
    ELSE array_to_string(list_sort(labels), ', ') || ': ' || reason END AS reason
FROM (
  SELECT scan_id, region, status, reason, list_distinct(list(normalization)) AS labels
  FROM (
    SELECT DISTINCT scan_id, region, status, reason, normalization
    FROM extracted SEMI JOIN plan ON plan.key = task WHERE reason IS NOT NULL
  ) GROUP BY ALL
) JOIN scans USING (scan_id)
"""
_GREY_LEVELS = f"""
SELECT normalization, discretization, sequence, count(*) AS n,
  count(*) FILTER (grey_levels BETWEEN 1 AND {COLLAPSED_LEVELS}) AS too_few,
  count(*) FILTER (key IS NULL) AS too_many
FROM extracted SEMI JOIN (SELECT key AS task FROM plan) USING (task)
WHERE starts_with(discretization, 'width')
  AND (key IS NOT NULL OR regexp_matches(reason, 'use a larger (bin )?width'))
GROUP BY ALL ORDER BY ALL
"""


def run(context: Context) -> None:
    """Compute the missing feature vectors, and have the views show those that the study file asks for."""
    study, visits = context.study, Visits(context)
    normalizing, fits = learn_population(context, visits)
    memory = int(study.worker_memory_gb * 1e9)
    methods = {
        kind: (how, Measuring.of(study.extraction.for_scan(*kind), study.normalizations, memory))
        for kind, how in normalizing.items()
    }
    for names in {tuple(what.params.feature_names()) for _, what in methods.values()}:
        context.feature_names(names)
    plan = visits.extract(methods)
    remarks = context.lake.arrow(_REMARKS, {"n_normalizations": len(study.normalizations)}, plan=plan)
    context.account(STAGE, remarks)
    if any(bins.width for _, what in methods.values() for own in what.bins.values() for bins in own):
        _check_grey_levels(context, plan)
    context.publish_fits("current_fits", fits, STAGE)
    make_current(context, STAGE, plan)


def _check_grey_levels(context: Context, plan: pa.Table) -> None:
    """Stop when a bin width leaves most regions of a sequence with too few grey levels, or too many."""
    for row in context.lake.rows(_GREY_LEVELS, plan=plan):
        for count, cause, remedy in (
            (row["too_few"], "one or two grey levels, which leaves no texture", "smaller"),
            (row["too_many"], "so many grey levels that they would exhaust memory", "larger"),
        ):
            if 2 * count > row["n"]:
                raise StudyError(
                    f"normalization '{row['normalization']}' with {row['discretization']} gives {count:,} of "
                    f"{row['n']:,} {row['sequence']} regions {cause}. Give that normalization {remedy} "
                    "'bin_widths', or use extraction.bin_counts instead of a width."
                )
