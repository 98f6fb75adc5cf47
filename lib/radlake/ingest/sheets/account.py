"""Words the rows that sheets and feature tables give `deliveries`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from radlake.keys import NONE
from radlake.lake.writer import Row
from radlake.readers.table_options import Sheet, TableSource


def delivery(centre: str | None, item: str, status: str, reason: str, person_id: str | None = None) -> Row:
    """Make a row of `deliveries`. Without a `person_id`, it must say nothing about one person."""
    return {
        "centre": centre or NONE,
        "item": item,
        "status": status,
        "reason": reason,
        "person_id": person_id,
    }


def item_names(entries: Sequence[Sheet | TableSource]) -> list[str]:
    """Name each entry by its file, adding only as much as tells it from the others.

    The last accepted version is kept under this name, which stays the same when the study's folder moves.
    """
    files = [PurePosixPath(entry.location) for entry in entries]
    names, seen = [], Counter[str]()
    for entry, file in zip(entries, files, strict=True):
        shared = any(other.name == file.name and other != file for other in files)
        name = f"{file.parent.name}/{file.name}" if shared else file.name
        name += f" [{entry.worksheet}]" if entry.worksheet else ""
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def stated_centre(entry: Sheet | TableSource) -> str | None:
    """Return the centre of an entry whose rows do not each state their own."""
    return entry.centre if isinstance(entry.centre, str) else None


def refused_file(centre: str | None, item: str, reason: str, *, held: bool) -> Row:
    """Report a file that cannot be used."""
    return delivery(
        centre, item, "refused", reason + (". Its last accepted version stays in use" if held else "")
    )


def accepted_file(item: str, people: Iterable[tuple[str, str]], notes: Iterable[str]) -> list[Row]:
    """Report a file once for each centre among its (centre, person) pairs."""
    counts, said = Counter(centre for centre, _ in set(people)), list(notes)
    return [
        delivery(centre, item, "accepted", "; ".join([f"subjects: {count}", *said]))
        for centre, count in sorted(counts.items())
    ]
