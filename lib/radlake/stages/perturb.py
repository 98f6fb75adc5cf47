"""Plans and runs the perturbations, with one task per region of each person's first scan in the cohort."""

from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from radlake.extract import summaries
from radlake.extract.methods import Measuring
from radlake.extract.perturbed import Perturbing
from radlake.imaging.derived import lineage
from radlake.keys import NONE, digest
from radlake.stages.context import Context
from radlake.stages.extract.standards import current_normalizing
from radlake.stages.plans import (
    ADDRESSES,
    ITEM,
    PREPARED_SCAN,
    Located,
    make_current,
    pending,
    prepared_scans,
    reading,
)

_FIRST = f"""
SELECT scan_id, person_id, sequence, modality, region, volumes, masks, visit_scans FROM (
  SELECT *, list_sort(list({PREPARED_SCAN}) OVER (PARTITION BY person_id, visit)) AS visit_scans
  FROM ({prepared_scans()})
) JOIN (
  SELECT scan_id, region FROM (SELECT DISTINCT scan_id, region FROM raw_vectors WHERE stage = 'extract')
  JOIN scans USING (scan_id) SEMI JOIN cohort USING (scan_id)
  QUALIFY row_number() OVER (PARTITION BY person_id, sequence, phase, region ORDER BY visit) = 1
) USING (scan_id)
"""
_KINDS = "SELECT sequence, modality, list(DISTINCT region) AS regions FROM first_scans GROUP BY ALL"
# The keys of the unperturbed vectors and of their map cover the voxels and all the other settings. Each
# normalization has a key of its own, so that refitting one has no other perturbed again.
_NORMALIZATIONS = f"""
SELECT person_id, scan_id, region, normalization, digest(json_array(
    $settings, region, normalization, vector_keys, map_key, volumes, definition,
      [masks[name] FOR name IN drawn]
  )) AS key
FROM first_scans JOIN lineages USING (region) JOIN (
  SELECT scan_id, region, normalization, list_sort(list(key)) AS vector_keys,
    min(map_key) FILTER (normalization <> '{NONE}') AS map_key
  FROM raw_vectors GROUP BY ALL
) USING (scan_id, region)
WHERE list_contains($labels, normalization) AND list_has_all(map_keys(masks), drawn)
"""
_TASKS = """
SELECT person_id, scan_id, region, visit_scans AS scans, tasks FROM first_scans JOIN (
  SELECT scan_id, region, map_from_entries(list((normalization, key))) AS tasks FROM due GROUP BY ALL
) USING (scan_id, region) ORDER BY person_id, scan_id, region
"""
_SKIPPED = f"""
SELECT centre, concat_ws('/', {ITEM}, nullif(region, '{NONE}')) AS item, 'accepted' AS status, person_id,
  printf('%d of its %d perturbations were skipped: %s', n_skipped, $count, reason) AS reason
FROM (
  SELECT scan_id, region, max(n_skipped) AS n_skipped, arg_max(reason, (n_skipped, reason)) AS reason
  FROM perturbed SEMI JOIN plan ON plan.key = task WHERE n_skipped > 0 GROUP BY ALL
) JOIN scans USING (scan_id)
"""


@dataclass(frozen=True)
class _Task(summaries.RegionTask, Located):
    pass


def run(context: Context, stage: str, cohort: pa.Table) -> None:
    """Summarise the perturbations that are missing, given the `scan_id` of the cohort's scans."""
    study, lake, count = context.study, context.lake, context.study.robustness.perturbations
    perturbing = Perturbing(count, study.robustness.strength, study.seed, study.derived_regions)
    first = lake.arrow(_FIRST, cohort=cohort)
    plan = _plan(context, first, perturbing)
    if due := pending(context, plan, "perturbed"):
        methods, addresses = _methods(context, first), lake.addresses()
        context.map(
            lake.arrow(_TASKS, first_scans=first, due=due),
            _Task,
            reading(summaries.perturb, methods=methods, perturbing=perturbing),
            into=["vectors", "perturbed"],
            label="Perturbing regions",
            inputs=lambda batch: lake.arrow(
                f"FROM batch JOIN ({ADDRESSES}) USING (person_id)", batch=batch, addresses=addresses
            ),
            crashed=partial(summaries.refused, methods=methods, count=count),
        )
    make_current(context, stage, plan)
    context.account(stage, lake.arrow(_SKIPPED, {"count": count}, plan=plan))


def _plan(context: Context, first: pa.Table, perturbing: Perturbing) -> pa.Table:
    study, regions = context.study, first["region"].unique()
    found = [lineage([name], perturbing.derived) for name in regions.to_pylist()]
    lineages = {
        "region": regions,
        "drawn": pa.array([drawn for drawn, _ in found], pa.list_(pa.string())),
        "definition": pa.array([digest(derived) for _, derived in found], pa.string()),
    }
    settings = (
        perturbing.count,
        perturbing.strength,
        study.seed,
        study.worker_memory_gb,
        context.record.repairs,
    )
    params = {
        "settings": digest("perturbed", summaries.ALGORITHM, settings),
        "labels": [each.label for each in study.normalizations],
    }
    return context.lake.arrow(_NORMALIZATIONS, params, first_scans=first, lineages=pa.table(lineages))


def _methods(context: Context, first: pa.Table) -> summaries.Methods:
    study, methods = context.study, {}
    for row in context.lake.rows(_KINDS, first_scans=first):
        kind = row["sequence"], row["modality"]
        what = Measuring.of(
            study.extraction.for_scan(*kind), study.normalizations, int(study.worker_memory_gb * 1e9)
        )
        methods[kind] = current_normalizing(context.lake, study.normalizations, kind[0], row["regions"]), what
    return methods
