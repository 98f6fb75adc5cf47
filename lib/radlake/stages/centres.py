"""The spelling of each centre that a lake or its study file has already settled."""

from radlake.lake.reader import Lake
from radlake.readers.centres import centre_spellings, settled_centres
from radlake.study.study import Study

_HOLDERS = ("scans", "clinical_history", "deliveries")
"""The tables that name people's centres. Where they differ, the first one's spelling wins."""


def known_centres(study: Study, lake: Lake) -> tuple[str, ...]:
    """Return the spellings that `centre_spellings` must keep: the lake's, then the study file's."""
    query = "SELECT DISTINCT centre FROM {} WHERE person_id IS NOT NULL AND centre IS NOT NULL"
    held = [lake.arrow(query.format(table))["centre"].to_pylist() for table in _HOLDERS]
    stated = [entry.centre for entry in (*study.sources, *study.clinical) if isinstance(entry.centre, str)]
    return settled_centres(*held, centre_spellings(stated).values())
