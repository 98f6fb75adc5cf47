"""Finds the people whose rows may be out of date, and plans a task for each.

A person's key in `decided` hashes their files, the settings, and the rows that the lake holds of them. So a
delivery, a new setting, an interrupted run and a lost row all show in the same way: the key is not there.
"""

from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from radlake.errors import listing
from radlake.ingest.rows import STAGE, VERSION
from radlake.ingest.survey import DESCRIPTIONS, OWNED, Survey, rows_of
from radlake.keys import NONE, digest

FILES_AT_ONCE = 100_000
"""People are planned and published in groups with about this many files, which bounds the driver's memory."""
LISTING = "listing"
"""Marks the rows of `deliveries` that are not decided per person."""


def _volumes_in(scans: str, regions: str, companions: str) -> str:
    return f"""(
      SELECT person_id, scan_id, 'image' AS use, image_key AS key FROM {scans} WHERE stage = '{STAGE}'
      UNION ALL SELECT person_id, scan_id, 'region ' || region, mask_key FROM {regions}
      UNION ALL SELECT person_id, scan_id, concat_ws(' ', role, details ->> 'plane'), key FROM {companions}
    )"""


_IN_USE = _volumes_in("scans", "regions", "companions")
# Files that have left their source count through `accepted_files`, which a decision may change.
_INPUTS = f"""
SELECT person_id, count(*) AS n_files, concat(
  sum(DISTINCT md5_number_lower(concat(s.settings, o.source))), '|', sum(md5_number_lower(concat_ws(
    '|', o.source, key, member, assignment, path, reason, busy
  ))) FILTER (NOT departed)
) AS total
FROM {OWNED} o LEFT JOIN settings s USING (source) GROUP BY person_id
"""
_STORED = f"""
SELECT person_id, sum(md5_number_lower(text)) AS total FROM (
  SELECT person_id, CAST(s AS VARCHAR) AS text FROM scans s WHERE stage = '{STAGE}'
  UNION ALL SELECT person_id, CAST(r AS VARCHAR) FROM regions r
  UNION ALL SELECT person_id, CAST(c AS VARCHAR) FROM companions c
  UNION ALL SELECT person_id, CAST(d AS VARCHAR) FROM deliveries d WHERE stage = '{STAGE}'
  UNION ALL SELECT person_id, concat(key, member, assignment) FROM accepted_files
  UNION ALL SELECT person_id, key FROM readings
  UNION ALL SELECT person_id, key FROM {_IN_USE} ANTI JOIN addresses USING (key) WHERE key IS NOT NULL
) WHERE person_id IS NOT NULL GROUP BY person_id
"""
_KEYS = f"""
SELECT person_id, coalesce(n_files, 0) AS n_files, md5(concat_ws('|', $settings, i.total, s.total)) AS key
FROM inputs i FULL JOIN ({_STORED}) s USING (person_id)
"""
_CHANGED = f"""
SELECT person_id, CAST(sum(n_files) OVER (ORDER BY person_id) // {FILES_AT_ONCE} AS INT) AS part,
  person_id NOT IN (SELECT person_id FROM decided WHERE version = {VERSION}) AS is_new
FROM ({_KEYS}) ANTI JOIN decided USING (key) ANTI JOIN kept_out USING (person_id)
"""
_DECIDED = f"""
SELECT key, person_id, {VERSION} AS version FROM ({_KEYS}) SEMI JOIN finished USING (person_id)
ANTI JOIN decided USING (key)
"""
_TASKS = f"""
WITH owned AS MATERIALIZED (
  SELECT o.*, a.key IS NOT NULL AS accepted FROM (FROM {OWNED} SEMI JOIN people USING (person_id)) o
  LEFT JOIN (
    SELECT DISTINCT source, key, member, assignment FROM accepted_files SEMI JOIN people USING (person_id)
  ) a USING (source, key, member, assignment)
), described AS MATERIALIZED (
  SELECT DISTINCT ON (key, member) key, member, person_id, kind, digest, header, own
  FROM {DESCRIPTIONS} SEMI JOIN people USING (person_id)
  ORDER BY version DESC NULLS LAST, coalesce(vocabulary = $vocabulary, true) DESC, vocabulary
), parts AS (
  SELECT o.person_id, 'files' AS field, to_json(struct_pack(
    source, key, member, anchor, assignment, path, name, size, modified_ns, file, reason, departed, busy,
    accepted, kind, digest, own, header := hash(header)
  )) AS entry FROM owned o LEFT JOIN described USING (key, member)
  UNION ALL SELECT person_id, 'headers', json_array(hash(header), header)
    FROM (SELECT DISTINCT person_id, header FROM described)
  UNION ALL SELECT person_id, 'readings', to_json(r) FROM readings r SEMI JOIN people USING (person_id)
  UNION ALL SELECT person_id, 'in_use', json_array(scan_id, use, key)
    FROM {_IN_USE} SEMI JOIN people USING (person_id)
  UNION ALL SELECT person_id, 'addresses', json_array(key, address)
    FROM addresses SEMI JOIN people USING (person_id)
)
SELECT person_id, is_new, {
    ", ".join(
        f"concat('[', string_agg(entry, ',') FILTER (field = '{field}'), ']') AS {field}"
        for field in ("files", "headers", "readings", "in_use", "addresses")
    )
}
FROM people LEFT JOIN parts USING (person_id) GROUP BY person_id, is_new ORDER BY person_id
"""
_ALTERED = f"""
SELECT centre, subject, visit, sequence, phase, list(concat(
  use, CASE WHEN new.key IS NULL THEN ' is no longer accepted' ELSE ' has changed' END
) ORDER BY use) AS changes
FROM (FROM {_IN_USE} SEMI JOIN (FROM people WHERE is_new) USING (person_id)) old
LEFT JOIN {_volumes_in("new_scans", "new_regions", "new_companions")} new USING (scan_id, use)
JOIN scans USING (scan_id) WHERE old.key IS DISTINCT FROM new.key AND use <> 'transform'
GROUP BY ALL ORDER BY ALL
"""
_LISTING_VERDICTS = f"""
WITH taken AS (
  SELECT centre, item FROM (
    FROM deliveries WHERE stage = '{STAGE}' UNION ALL BY NAME FROM strays
  ) WHERE status <> 'ignored'
), images AS (
  FROM scans WHERE stage = '{STAGE}'
), shared AS (
  SELECT image_digest FROM images GROUP BY ALL HAVING count(DISTINCT person_id) > 1
)
SELECT centre, item, status, string_agg(DISTINCT reason, ' | ' ORDER BY reason) AS reason, person_id,
  '{LISTING}' AS stage
FROM (
  FROM strays WHERE status <> 'ignored'
  UNION ALL FROM (FROM strays WHERE status = 'ignored') ANTI JOIN taken USING (centre, item)
  UNION ALL BY NAME SELECT centre, person_id, 'accepted' AS status,
    array_to_string([subject] || list_filter([visit, sequence, phase], lambda x: x <> '{NONE}'), '/') AS item,
    'identical to the image of another subject; compare scans.image_digest' AS reason
  FROM images SEMI JOIN shared USING (image_digest)
) GROUP BY centre, item, status, person_id
"""


class Changes:
    """The people whom a survey shows to need deciding.

    Args:
        survey: A survey that has been joined.
        addresses: Gives the `key`, `person_id` and `address` of every stored volume.
    """

    def __init__(self, survey: Survey, addresses: Callable[[], pa.Table]) -> None:
        self._survey, self._addresses = survey, addresses
        study, steps = survey.study, survey.study.preprocessing
        self._settings = digest(
            VERSION,
            study.drawn_regions,
            steps.reconstruct,
            steps.target,
            bool(steps.registration),
            study.worker_memory_gb,
        )
        vocabulary = survey.describer.vocabulary_key
        by_source = [
            digest(source.key_fields(without=("path", "manifest")), vocabulary)
            for source in survey.sources.values()
        ]
        settings = pa.table(
            [list(survey.sources), by_source], pa.schema({"source": "string", "settings": "string"})
        )
        self._inputs = survey.query(_INPUTS, settings=settings)
        self.people = self._with_keys(_CHANGED)

    def _with_keys(self, query: str, **tables: pa.Table) -> pa.Table:
        params = {"settings": self._settings}
        return self._survey.query(query, params, inputs=self._inputs, addresses=self._addresses(), **tables)

    def groups(self) -> Iterator[pa.Table]:
        """Split the people into groups. `is_new` marks those whom this version has never decided."""
        for part in sorted(self.people["part"].unique().to_pylist()):
            yield self.people.filter(pc.field("part") == part)

    def tasks(self, people: pa.Table) -> pa.Table:
        """Return their rows of `PersonTask`."""
        params = {"vocabulary": self._survey.describer.vocabulary_key}
        return self._survey.query(_TASKS, params, people=people, addresses=self._addresses())

    def altered(self, people: pa.Table, decided: dict[str, pa.Table]) -> Iterator[str]:
        """Name each scan that an earlier version stored and these rows, which are not stored yet, change."""
        tables = {f"new_{name}": decided[name] for name in ("scans", "regions", "companions")}
        for row in rows_of(self._survey.query(_ALTERED, people=people, **tables)):
            *identity, changes = row.values()
            yield f"{'/'.join(part for part in identity if part != NONE)}: {listing(changes)}"

    def decided(self, finished: pa.Table) -> pa.Table:
        """Return the rows for `decided` of people whose other rows have been stored."""
        return self._with_keys(_DECIDED, finished=finished)

    def merged(self, table: str, rows: pa.Table) -> pa.Table:
        """Return this stage's rows of `scans` or `deliveries`, with new ones for the changed people."""
        return self._survey.query(
            f"""FROM (FROM {table} WHERE stage = '{STAGE}' AND person_id IS NOT NULL)
            ANTI JOIN people USING (person_id) UNION ALL BY NAME FROM fresh""",
            people=self.people,
            fresh=rows,
        )

    def listing_verdicts(self, **unsaved: pa.Table) -> pa.Table:
        """Judge the strays, and flag identical images. A preview passes `deliveries` and `scans`.

        Sources that share a folder each ignore what the other takes, which is not worth a row.
        """
        return self._survey.query(_LISTING_VERDICTS, strays=self._survey.strays(), **unsaved)
