"""A rough estimate of the CPU seconds that each stage of a study's first run takes."""

from collections.abc import Mapping

import pandas as pd
import pyarrow as pa

from radlake.evaluate.cost import estimate_seconds, harmonization_seconds
from radlake.extract.cost import ScanSize, seconds_per_scan
from radlake.lake.reader import Lake
from radlake.study.study import Study

FIXED_SECONDS = 30.0
"""Starting Spark and its workers, planning, committing and drawing the report."""

_SIZES = """
WITH chosen AS (FROM {0}scans WHERE image_key IS NOT NULL ORDER BY person_id, scan_id LIMIT 200),
grids AS (
  SELECT volume_key AS key, any_value(list_product((details->'$.grid.shape')::DOUBLE[])::BIGINT) AS voxels,
    any_value(list_product((details->'$.grid.spacing_mm')::DOUBLE[]) / 1000) AS voxel_ml
  FROM {0}readings SEMI JOIN chosen USING (person_id) GROUP BY ALL
)
SELECT concat_ws('/', person_id, visit, phase) AS visit, sequence, modality, voxels, voxel_ml,
  ARRAY(SELECT g.voxels FROM {0}companions c JOIN grids g USING (key)
    WHERE c.scan_id = chosen.scan_id AND role = 'stack') AS stack_voxels,
  ARRAY(SELECT role FROM {0}companions c
    WHERE c.scan_id = chosen.scan_id AND role NOT IN ('stack', 'transform')) AS companions,
  coalesce((SELECT map_from_entries(list((region, volume_ml))) FROM {0}regions r
    WHERE r.scan_id = chosen.scan_id), MAP {{}}) AS regions_ml
FROM chosen JOIN grids ON key = image_key
"""


def cpu_seconds(
    study: Study, lake: Lake, scans: pd.DataFrame, sample: Mapping[str, pa.Table], *, n_features: int
) -> dict[str, float]:
    """Estimate each stage, as if the lake were empty.

    Args:
        study: The study.
        lake: Its stored scans give the sizes of images and regions when there is no sample.
        scans: Every row of `scans`, as it will be after the run.
        sample: The rows that ingestion gives for a few people, by table.
        n_features: Features of one region of one scan.
    """
    found = lake.arrow(
        _SIZES.format("sampled_" if len(sample["scans"]) else ""),
        None,
        **{f"sampled_{name}": rows for name, rows in sample.items()},
    )
    sizes = [ScanSize(**row) for row in found.to_pylist(maps_as_pydicts="strict")]
    images = int(scans["image_key"].notna().sum())
    seconds = {stage: images * each for stage, each in seconds_per_scan(study, sizes).items()}
    people, sequences, phases = (scans[key].nunique() for key in ("person_id", "sequence", "phase"))
    groups = len(scans[["sequence", "phase"]].drop_duplicates())
    return seconds | {
        "harmonize": groups * harmonization_seconds(study, len(scans) / groups, n_features),
        "evaluate": estimate_seconds(study, people, n_features, n_sequences=sequences, n_phases=phases),
        "start and report": FIXED_SECONDS,
    }
