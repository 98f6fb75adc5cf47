"""Plans and runs the extract stage's two passes, with one task per visit."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from radlake.extract import tasks
from radlake.extract.methods import Measuring, Normalizing
from radlake.extract.tasks import Kind
from radlake.keys import digest
from radlake.lake import schemas
from radlake.lake.reader import among
from radlake.stages.context import Context
from radlake.stages.plans import (
    ADDRESSES,
    PREPARED_SCAN,
    Located,
    pending,
    prepared_scans,
    reading,
    reference_scans,
)

_SCANS = f"SELECT *, scan_id IN (FROM reference) AS in_reference FROM ({prepared_scans()})"
_VISITS = f"""
SELECT digest(json_array(list_sort(list(methods.key)), visit_scans)) AS key, person_id, visit_scans AS scans
FROM (
  SELECT *, list_sort(list({PREPARED_SCAN}) OVER (PARTITION BY person_id, visit)) AS visit_scans
  FROM prepared_scans
) AS s
JOIN methods ON methods.sequence = s.sequence AND methods.modality IS NOT DISTINCT FROM s.modality
WHERE {{condition}} GROUP BY person_id, visit_scans
"""
_INPUTS = f"""
SELECT batch.*, a.addresses, coalesce(m.rows, []) AS stored_maps, coalesce(v.rows, []) AS stored_vectors
FROM batch JOIN ({ADDRESSES}) a USING (person_id)
LEFT JOIN (SELECT person_id, list(held_maps) AS rows FROM held_maps GROUP BY ALL) m USING (person_id)
LEFT JOIN (
  SELECT person_id, list(held_vectors) AS rows FROM held_vectors WHERE names_key IS NOT NULL GROUP BY ALL
) v USING (person_id)
"""


@dataclass(frozen=True)
class _Task(tasks.Visit, Located):
    pass


class Visits:
    """The lake's prepared scans.

    Attributes:
        scans: One row each, with the keys of its `volumes` and `masks`, and whether it is `in_reference`.
    """

    def __init__(self, context: Context) -> None:
        self._context, self._lake = context, context.lake
        self.scans = self._lake.arrow(_SCANS, reference=reference_scans(context))

    def survey(self, methods: Mapping[Kind, Normalizing]) -> pa.Table:
        """Fit the missing maps and landmarks of the reference set, and return the plan."""
        plan = self._plan(methods, "in_reference")
        self._context.map(
            pending(self._context, plan, "surveyed"),
            _Task,
            reading(tasks.survey, methods=methods),
            into=["intensity_maps", "surveyed"],
            label="Fitting normalizations",
            inputs=lambda batch: self._inputs(batch, [], vectors_of=[]),
            crashed=lambda visit, _: [tasks.Surveyed(visit.key, visit.person_id)],
        )
        return plan

    def extract(self, methods: Mapping[Kind, tuple[Normalizing, Measuring]]) -> pa.Table:
        """Compute the missing maps and vectors, and return the plan."""
        plan = self._plan(methods, "cardinality(masks) > 0")
        standards = [learned.key for how, _ in methods.values() for learned in how.standards.values()]
        self._context.map(
            pending(self._context, plan, "extracted"),
            _Task,
            reading(tasks.extract, methods=methods),
            into=["intensity_maps", "vectors", "extracted"],
            label="Extracting features",
            inputs=lambda batch: self._inputs(batch, standards, vectors_of=batch["person_id"]),
            crashed=tasks.refused,
        )
        return plan

    def _plan(self, methods: Mapping[Kind, Any], condition: str) -> pa.Table:
        """List the visits with a scan that meets the condition. Their other scans may lend tissue maps."""
        keys = [(*kind, digest(own, self._context.record.repairs)) for kind, own in methods.items()]
        names = ("sequence", "modality", "key")
        table = pa.table(
            {name: pa.array([row[place] for row in keys], pa.string()) for place, name in enumerate(names)}
        )
        return self._lake.arrow(_VISITS.format(condition=condition), prepared_scans=self.scans, methods=table)

    def _inputs(self, batch: pa.Table, standards: list[str], *, vectors_of: Any) -> pa.Table:
        columns = [
            name for name in schemas.tables()["intensity_maps"].schema.names if name != "quantiles_after"
        ]
        maps = self._lake.select("intensity_maps", batch["person_id"], columns, by="person_id")
        outcomes = ["key", "person_id", "names_key", "grey_levels", "reason"]
        vectors = self._lake.select("vectors", vectors_of, outcomes, by="person_id")
        return self._lake.arrow(
            _INPUTS,
            batch=batch,
            addresses=self._addresses,
            held_maps=maps.filter(among("fit_key", [None, *standards])),
            held_vectors=vectors.filter(vectors["grey_levels"].is_valid()),
        )

    @cached_property
    def _addresses(self) -> pa.Table:
        return self._lake.addresses()
