"""The report's folder, and its note of what each page was made from."""

import io
import re
from collections.abc import Callable, Iterable

import pandas as pd
from pydantic import BaseModel, TypeAdapter, ValidationError

from radlake import storage
from radlake.keys import digest

PAGE, OVERLAYS = "report.html", "overlays.html"
FLAGGED = "flagged.txt"
"""How many pictures are flagged, which the report repeats."""
_WRITTEN = "written.json"
_LOCAL_LINKS = re.compile(rb'<span class="local">.*?</span>', re.DOTALL)


class _Written(BaseModel):
    key: str | None = None
    files: list[str] = []


_NOTES = TypeAdapter(dict[str, _Written])


def _notes(folder: str) -> dict[str, _Written]:
    try:
        return _NOTES.validate_json(storage.read_bytes(f"{folder}/{_WRITTEN}"))
    except (FileNotFoundError, ValidationError):
        return {}


def write_once(folder: str, page: str, key: str, make: Callable[[], dict[str, bytes]]) -> list[str]:
    """Write a page's files unless all are there for this key, remove its outdated ones, and name them."""
    before = _notes(folder).get(page, _Written())
    present = [name for name in before.files if storage.exists(f"{folder}/{name}")]
    if before.key == key and present == before.files:
        return present
    files = make()
    for name, content in files.items():
        storage.write_bytes(f"{folder}/{name}", content)
    system, path = storage.filesystem(folder)
    for name in set(present).difference(files):
        system.delete_file(f"{path}/{name}")
    written = _notes(folder) | {page: _Written(key=key, files=list(files))}
    storage.write_bytes(f"{folder}/{_WRITTEN}", _NOTES.dump_json(written, indent=1))
    return list(files)


def remembered(
    folder: str, state: str, name: str, key: str, make: Callable[[], pd.DataFrame]
) -> pd.DataFrame:
    """Return a table that is costly to make, from the folder if it was made for this state and key."""
    file = f"curves/{name}.parquet"
    write_once(folder, file, digest(state, key), lambda: {file: make().to_parquet(index=False)})
    return pd.read_parquet(io.BytesIO(storage.read_bytes(f"{folder}/{file}")))


def shareable(folder: str, names: Iterable[str]) -> dict[str, bytes]:
    """Read the report's files for MLflow, whose viewer cannot follow a link from the page to a file."""
    files = {name: storage.read_bytes(f"{folder}/{name}") for name in names}
    return files | {PAGE: _LOCAL_LINKS.sub(b"", files[PAGE])}
