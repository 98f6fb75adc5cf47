"""Names of a model's inputs. `mask` serves every scan, and `mask:T2w` or `mask:T2w/core` only some."""

from collections.abc import Collection, Iterable

from radlake.errors import Refusal

FILES = ("image", "mask", "brain_mask", "csf", "gm", "wm")
PREPROCESSED = "preprocessed"


def qualifiers(name: str, column: str) -> list[str] | None:
    """Return the sequence, phase or region after an input's name; None for a column of another input."""
    if column == name:
        return []
    return column.removeprefix(f"{name}:").split("/") if column.startswith(f"{name}:") else None


def column_for(name: str, columns: Iterable[str], place: Collection[str]) -> str | None:
    """Find the column that gives an input for a sequence, phase and region; the most specific one wins."""
    stated = {column: parts for column in columns if (parts := qualifiers(name, column)) is not None}
    fitting = {column: len(parts) for column, parts in stated.items() if set(parts) <= set(place)}
    best = [column for column, size in fitting.items() if size == max(fitting.values())]
    if len(best) > 1:
        raise Refusal(f"{' and '.join(best)} both fit {'/'.join(place)}; name its parts, joined by /")
    return best[0] if best else None
