"""The report's folder, and its note of what each page was made from."""

import re
from collections.abc import Callable, Iterable

from pydantic import BaseModel, TypeAdapter, ValidationError

from radlake import storage

PAGE, OVERLAYS = "report.html", "overlays.html"
FLAGGED = "flagged.txt"
"""How many pictures are flagged, which the report repeats."""
_WRITTEN = "written.json"
_LOCAL_LINKS = re.compile(rb'<span class="local">.*?</span>', re.DOTALL)


class _Written(BaseModel):
    key: str | None = None
    files: list[str] = []


def write_once(folder: str, page: str, key: str, make: Callable[[], dict[str, bytes]]) -> list[str]:
    """Write a page's files unless all are there for this key, remove its outdated ones, and name them."""
    notes = TypeAdapter(dict[str, _Written])
    try:
        written = notes.validate_json(storage.read_bytes(f"{folder}/{_WRITTEN}"))
    except (FileNotFoundError, ValidationError):
        written = {}
    before = written.get(page, _Written())
    present = [name for name in before.files if storage.exists(f"{folder}/{name}")]
    if before.key == key and present == before.files:
        return present
    files = make()
    for name, content in files.items():
        storage.write_bytes(f"{folder}/{name}", content)
    system, path = storage.filesystem(folder)
    for name in set(present).difference(files):
        system.delete_file(f"{path}/{name}")
    written[page] = _Written(key=key, files=list(files))
    storage.write_bytes(f"{folder}/{_WRITTEN}", notes.dump_json(written, indent=1))
    return list(files)


def shareable(folder: str, names: Iterable[str]) -> dict[str, bytes]:
    """Read the report's files for MLflow, whose viewer cannot follow a link from the page to a file."""
    files = {name: storage.read_bytes(f"{folder}/{name}") for name in names}
    return files | {PAGE: _LOCAL_LINKS.sub(b"", files[PAGE])}
