"""Reports where sheets and scans do not match, and where sheets disagree."""

from collections.abc import Iterator

import pyarrow as pa

from radlake.ingest.sheets.files import item_names
from radlake.ingest.sheets.query import query
from radlake.keys import NONE
from radlake.readers.clinical import WHO
from radlake.study.study import Study

_NAMED = f"subject || CASE WHEN visit = '{NONE}' THEN '' ELSE ', visit ' || visit END"
_DISPUTES = f"""
SELECT centre, {_NAMED} AS item, 'refused' AS status, person_id, format(
  '{{}} disagree about ''{{}}'', so it is missing for now; correct one of them',
  array_to_string(list_sort(list(sheet)), ' and '), name) AS reason
FROM said SEMI JOIN (
  SELECT person_id, visit, name FROM said GROUP BY ALL HAVING min(value) <> max(value)
) USING (person_id, visit, name)
WHERE value IS NOT NULL GROUP BY centre, subject, visit, person_id, name
"""
# A row that states no visit serves them all. Sheets with the same columns share the subjects between them.
_SERVES = f"l.person_id = v.person_id AND l.visit IN (v.visit, '{NONE}')"
_UNMATCHED = f"""
SELECT *, true AS is_row FROM listed l ANTI JOIN visits v ON {_SERVES}
UNION ALL BY NAME
SELECT *, false AS is_row FROM (FROM visits JOIN (SELECT DISTINCT sheet, centre FROM listed) USING (centre)) v
ANTI JOIN (SELECT p.sheet, person_id, visit FROM listed JOIN pools p ON p.other = listed.sheet) l
  ON l.sheet = v.sheet AND {_SERVES}
"""
_LIKENESS = r"""
regexp_replace(regexp_replace(regexp_replace(
  lower(nfc_normalize(subject)), '\.0$', ''), '(^|\D)0+', '\1', 'g'), '[^\pL\pN]', '', 'g')
"""
# A near match is named only in the row of its own person, so that `forget` finds every mention.
_LISTED = f"""
SELECT centre, sheet || ': ' || {_NAMED} AS item, 'waiting' AS status, person_id,
  if(is_row, 'a row without a scan', 'a scan without a row') || CASE
    WHEN is_row AND person_id IN (SELECT person_id FROM visits) THEN ' of that visit'
    WHEN is_row AND subject IN (SELECT subject FROM visits)
      THEN '; another centre has that identifier: check `centre`'
    WHEN bool_or(is_row) OVER alike AND NOT bool_and(is_row) OVER alike
      AND min(subject) OVER alike <> max(subject) OVER alike
      THEN if(is_row, '; a scan', '; a row') || ' has an identifier that differs only in case, '
        || 'punctuation or leading zeros: make them equal'
    ELSE '' END AS reason
FROM unmatched WINDOW alike AS (PARTITION BY sheet, centre, {_LIKENESS})
UNION ALL BY NAME
SELECT centre, sheet || ': unmatched' AS item, 'waiting' AS status, format(
  'rows without scans: {{}}; scans without rows: {{}}', count(*) FILTER (is_row), count(*) FILTER (NOT is_row)
) AS reason FROM unmatched GROUP BY centre, sheet
UNION ALL BY NAME
SELECT centre, 'clinical data' AS item, 'waiting' AS status,
  'no sheet covers this centre; subjects: ' || count(DISTINCT person_id)
    || '. Add their rows, or check that the sheet spells its identifiers and centre as the scans do' AS reason
FROM visits ANTI JOIN listed USING (centre) GROUP BY centre
"""


def mismatches(study: Study, scans: pa.Table, values: pa.Table) -> Iterator[pa.Table]:
    """Yield rows of `deliveries`, given every scan and the values of every sheet."""
    if not study.clinical:
        return
    columns = dict(
        zip(item_names(study.clinical), (set(each.imported) for each in study.clinical), strict=True)
    )
    if sum(map(len, columns.values())) > len(set().union(*columns.values())):
        yield query(_DISPUTES, said=values)
    pools = [
        {"sheet": one, "other": other}
        for one in columns
        for other in columns
        if columns[other] >= columns[one]
    ]
    visits, listed = scans.group_by(WHO).aggregate([]), values.group_by(["sheet", *WHO]).aggregate([])
    unmatched = query(_UNMATCHED, visits=visits, listed=listed, pools=pa.Table.from_pylist(pools))
    yield query(_LISTED, visits=visits, listed=listed, unmatched=unmatched)
