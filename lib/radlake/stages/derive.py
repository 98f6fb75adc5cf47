"""The last part of the preprocess stage: one task per visit, giving the masks of its derived regions."""

from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from radlake.extract import derived
from radlake.imaging.derived import ALGORITHM
from radlake.keys import digest
from radlake.stages.context import Context
from radlake.stages.plans import (
    ADDRESSES,
    ITEM,
    PREPARED_SCAN,
    Located,
    make_current,
    pending,
    prepared_scans,
    reading,
    retire,
)

STAGE = "derive"

_VISITS = f"""
SELECT digest(json_array($settings, list_sort(list({PREPARED_SCAN})))) AS key, person_id, visit,
  list_sort(list({PREPARED_SCAN})) AS scans
FROM ({prepared_scans("prepared ANTI JOIN derived_regions USING (key)")})
WHERE cardinality(masks) > 0 GROUP BY person_id, visit
"""
_INPUTS = (
    f"SELECT *, map_keys(a.addresses) AS stored_volumes FROM batch JOIN ({ADDRESSES}) a USING (person_id)"
)
_REFUSED = f"""
SELECT centre, concat_ws('/', {ITEM}, region) AS item, 'refused' AS status, reason, person_id
FROM (
  SELECT scan_id, region, reason FROM derived_regions SEMI JOIN plan ON plan.key = task
  WHERE reason IS NOT NULL
) JOIN scans USING (scan_id)
"""


@dataclass(frozen=True)
class _Task(derived.Outlined, Located):
    pass


def run(context: Context) -> None:
    """Derive the regions of the visits that are new or changed."""
    study, lake, regions = context.study, context.lake, context.study.derived_regions
    if not regions:
        retire(context, STAGE)
        return
    settings = digest(STAGE, ALGORITHM, regions, study.worker_memory_gb, context.record.repairs)
    plan = lake.arrow(_VISITS, {"settings": settings})

    def inputs(batch: pa.Table) -> pa.Table:
        return lake.arrow(_INPUTS, batch=batch, addresses=lake.addresses())

    context.map(
        pending(context, plan, "derived_regions"),
        _Task,
        reading(derived.derive_visit, derived=regions),
        into=["volumes", "derived_regions"],
        label="Deriving regions",
        inputs=inputs,
        crashed=partial(derived.refused, derived=regions),
    )
    make_current(context, STAGE, plan)
    context.account(STAGE, lake.arrow(_REFUSED, plan=plan))
