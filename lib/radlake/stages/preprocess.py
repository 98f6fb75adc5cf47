"""The preprocess stage: one task per visit and phase, giving the volumes that extraction reads."""

from dataclasses import dataclass

import pyarrow as pa

from radlake.extract import preprocessing
from radlake.imaging.options import ALGORITHM
from radlake.keys import digest
from radlake.stages import derive
from radlake.stages.context import Context
from radlake.stages.plans import ADDRESSES, ITEM, Located, make_current, pending, reading

STAGE = "preprocess"

_VISITS = """
WITH masks AS (
  SELECT scan_id, map_from_entries(list_sort(list((region, mask_key)))) AS regions FROM regions GROUP BY ALL
), others AS (
  SELECT scan_id, list_sort(list({'role': role, 'details': details, 'key': key})) AS companions
  FROM companions GROUP BY ALL
), visits AS (
  SELECT person_id, visit, phase, list_sort(list({
    'scan_id': scan_id, 'sequence': sequence, 'modality': modality, 'image': image_key,
    'regions': coalesce(masks.regions, MAP {}), 'companions': coalesce(others.companions, [])
  })) AS scans
  FROM scans LEFT JOIN masks USING (scan_id) LEFT JOIN others USING (scan_id)
  WHERE image_key IS NOT NULL AND $enabled GROUP BY ALL
)
SELECT digest(json_array($settings, scans)) AS key, * FROM visits
"""
_INPUTS = f"""
SELECT batch.*, a.addresses, map_keys(a.addresses) AS stored_volumes, coalesce(s.steps,
  MAP {{}}) AS stored_steps
FROM batch JOIN ({ADDRESSES}) a USING (person_id)
LEFT JOIN (
  SELECT person_id, map_from_entries(list((key, outcome))) AS steps
  FROM (SELECT person_id, key, min(outcome) AS outcome FROM steps GROUP BY ALL) GROUP BY ALL
) s USING (person_id)
"""
_REFUSED = f"""
SELECT centre, concat_ws('/', {ITEM}, CASE WHEN role = 'region' THEN name END) AS item, 'refused' AS status,
  reason, person_id
FROM (SELECT scan_id, role, name, reason FROM preprocessed WHERE reason IS NOT NULL) JOIN scans
  USING (scan_id)
"""


@dataclass(frozen=True)
class _Task(preprocessing.RawVisit, Located):
    pass


def run(context: Context) -> None:
    """Preprocess the visits that are new or changed. With every step off, the delivered volumes are used."""
    study = context.study
    settings = digest(
        STAGE, ALGORITHM, study.preprocessing, study.seed, study.worker_memory_gb, context.record.repairs
    )
    visits = context.lake.arrow(_VISITS, {"settings": settings, "enabled": study.preprocessing.enabled})
    if due := pending(context, visits, "preprocessing_outputs"):
        _preprocess(context, due)
    make_current(context, STAGE, visits)
    context.account(STAGE, context.lake.arrow(_REFUSED))
    derive.run(context)


def _preprocess(context: Context, visits: pa.Table) -> None:
    lake, addresses = context.lake, context.lake.addresses()

    def inputs(batch: pa.Table) -> pa.Table:
        columns = ["person_id", "key", "outcome"]
        steps = lake.select("preprocessing_steps", batch["person_id"], columns, by="person_id")
        return lake.arrow(_INPUTS, batch=batch, addresses=addresses, steps=steps)

    context.map(
        visits,
        _Task,
        reading(preprocessing.preprocess, settings=context.study.preprocessing, seed=context.study.seed),
        into=["volumes", "preprocessing_steps", "preprocessing_figures", "preprocessing_outputs"],
        label="Preprocessing visits",
        inputs=inputs,
        crashed=preprocessing.refused,
    )
