"""The scans that are harmonized, with the variables that harmonization reads."""

from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from radlake.cell import Cell
from radlake.errors import Refusal, StudyError
from radlake.harmonize.batches import column, labels_of, require_groups
from radlake.keys import digest
from radlake.stages.cohort import cohort_table
from radlake.stages.context import Context
from radlake.stages.plans import reference_scans

STAGE = "harmonize"
RAW_CELL = ", ".join(Cell.columns(without=("harmonization",)))
"""The columns that name the unharmonized vectors which a fit learns from."""

# The key of the task that extracted a scan stands for all its vectors.
_WITH_VECTORS = """
SELECT scan_id, CAST(sum(md5_number_lower(source)) AS VARCHAR) AS content,
  list(DISTINCT names_key) AS names_keys
FROM (
  SELECT DISTINCT scan_id, task AS source, names_key
  FROM extracted SEMI JOIN current_tasks t ON t.key = task WHERE names_key IS NOT NULL
  UNION ALL
  SELECT scan_id, concat_ws('/', key, region, normalization, discretization), names_key
  FROM raw_vectors WHERE stage = 'tables'
) GROUP BY scan_id
"""


class Cohort:
    """The cohort's scans that have unharmonized vectors.

    Attributes:
        table: Their rows of the cohort, by `scan_id`.
        names: The feature names behind each `names_key`.
    """

    def __init__(self, context: Context) -> None:
        self._context, self._settings = context, context.study.harmonization
        held = context.lake.arrow(_WITH_VECTORS)
        self._content = held.select(["scan_id", "content"]).to_pandas().set_index("scan_id")["content"]
        table = cohort_table(context.study, context.lake) if len(held) else pd.DataFrame()
        self.table = table[table.index.isin(self._content.index)]
        keys = held["names_keys"].combine_chunks().flatten().unique().to_pylist()
        self.names = {key: context.lake.feature_names(key) for key in keys}

    @cached_property
    def about(self) -> pd.DataFrame:
        """What the plans need of each scan.

        `has_batch` is false when a batch variable is missing and no rule fills it. `levels` numbers the
        combinations of batch levels. `covariates_key` and `content` hash its variables and its vectors.
        """
        table, settings = self.table, self._settings
        try:
            labels = {name: labels_of(column(table, name)) for name in settings.variables()}
            for variable in settings.batch:
                require_groups(table[variable])
        except Refusal as refusal:
            raise StudyError(f"harmonization: {refusal}") from None
        batches = pd.DataFrame({name: labels[name] for name in settings.batch}, table.index)
        return table[["person_id", "centre", "subject", "visit", "sequence", "phase"]].assign(
            in_reference=table.index.isin(reference_scans(self._context)["scan_id"].to_numpy()),
            has_batch=np.all(batches != "", axis=1) | (settings.on_missing_batch == "pool"),
            levels=batches.groupby(list(batches)).ngroup(),
            covariates_key=[digest(*row) for row in zip(table.index, *labels.values(), strict=True)],
            content=self._content,
        )

    @cached_property
    def scans(self) -> pa.Table:
        """`about` with `scan_id` as a column, for queries."""
        return pa.Table.from_pandas(self.about.rename_axis("scan_id").reset_index())

    @cached_property
    def covariates(self) -> pd.DataFrame:
        """What a worker needs to know about the scans."""
        return self.table[list(dict.fromkeys(["person_id", *self._settings.variables()]))]
