"""The query for whose vectors make each ICC."""

from collections.abc import Collection, Mapping
from typing import Any, Protocol

import pyarrow as pa

from radlake.cell import Cell
from radlake.keys import NONE
from radlake.robustness.options import PERTURBATIONS, RATED_BY, Robustness

CELL = ", ".join(Cell.columns())
_METHOD = "sequence, phase, normalization, discretization, harmonization"

_PERTURBED = f"""
SELECT {CELL}, '{PERTURBATIONS}' AS source, person_id, centre, visit, n_perturbations AS n_repeats,
  n_skipped, [mean_key, sd_key] AS keys, [names_key] AS names_keys
FROM (
  SELECT *, '{NONE}' AS harmonization FROM perturbed SEMI JOIN current_tasks ON current_tasks.key = task
) JOIN (SELECT scan_id, centre, visit FROM scans) USING (scan_id)
SEMI JOIN people USING (person_id)
"""
# A travelling person goes by their first centre's person_id. Their repeats have no centre's mean in common.
_REPEATED = """
SELECT {method}, arg_min(region, place) AS region, '{source}' AS source,
  arg_min(person_id, place) AS person_id, {centre} AS centre, arg_min(visit, place) AS visit,
  count(*) AS n_repeats, 0 AS n_skipped, list(key ORDER BY place) AS keys, list(names_key) AS names_keys
FROM (
  SELECT *, list_position(${name}, {column}) AS place
  FROM {vectors} JOIN (SELECT scan_id, centre, subject, visit FROM scans) USING (scan_id)
  SEMI JOIN people USING (person_id)
) WHERE place IS NOT NULL GROUP BY {method}, subject, {shared} HAVING count(*) = len(${name})
"""
_GROUPS = f"""
SELECT digest(json_array($salt, {CELL}, source, centres, counts, n_skipped, vector_keys)) AS key, * FROM (
  SELECT {CELL}, source, sum(n_skipped)::INT AS n_skipped,
    coalesce(list(person_id ORDER BY person_id) FILTER (usable), []) AS person_ids,
    coalesce(list(centre ORDER BY person_id) FILTER (usable), []) AS centres,
    coalesce(list(n_repeats::INT ORDER BY person_id) FILTER (usable), []) AS counts,
    coalesce(flatten(list(keys ORDER BY person_id) FILTER (usable)), []) AS vector_keys,
    list_sort(list_distinct(flatten(list(names_keys)))) AS names_keys
  FROM (
    SELECT *, keys[1] IS NOT NULL AS usable FROM ({{members}})
    QUALIFY row_number() OVER (PARTITION BY {CELL}, source, person_id ORDER BY visit) = 1
  ) GROUP BY ALL
) ORDER BY {CELL}, source
"""


class Reader(Protocol):
    """The part of `radlake.lake.reader.Lake` that is used here."""

    def arrow(self, query: str, params: Any = None, **tables: pa.Table) -> pa.Table: ...


def repeat_groups(
    lake: Reader, settings: Robustness, people: Collection[str], *, harmonized: bool, salt: str = ""
) -> pa.Table:
    """Return a row of `Group` for each cell and source. A person counts once, by their first such visit.

    Args:
        people: The `person_id` of those who may take part.
        harmonized: Whether to include the harmonized cells, which only real repeats have.
        salt: Enters each row's key.
    """
    parts, params = [_PERTURBED] if settings.perturbations else [], dict[str, object](salt=salt)
    for number, (source, names) in enumerate(settings.compared()):
        column, params[f"names{number}"] = RATED_BY[source], list(names)
        about: Mapping[str, str] = {
            "name": f"names{number}",
            "centre": "''" if column == "centre" else "min(centre)",
            "shared": ", ".join(each for each in ("centre", "visit", "region") if each != column),
            "vectors": "current_vectors" if harmonized else "raw_vectors",
        }
        parts.append(_REPEATED.format(method=_METHOD, source=source, column=column, **about))
    query = _GROUPS.format(members=" UNION ALL BY NAME ".join(f"({part})" for part in parts))
    return lake.arrow(query, params, people=pa.table({"person_id": pa.array(list(people), pa.string())}))
