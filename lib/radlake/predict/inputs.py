"""Names of a model's inputs. `mask` serves every scan, and `mask:T2w` or `mask:T2w/core` only some."""

from collections.abc import Collection, Iterable, Mapping
from itertools import product

from radlake.errors import Refusal
from radlake.keys import NONE
from radlake.models.recipe import Recipe
from radlake.predict.bundle import Bundle
from radlake.readers.table_options import Variable, ancestry

FILES = ("image", "mask", "brain_mask", "csf", "gm", "wm")
PREPROCESSED = "preprocessed"


def raw_names(recipe: Recipe, variables: Mapping[str, Variable]) -> list[str]:
    """List the variables that a recipe reads, and every column that they come from."""
    return list(dict.fromkeys(each for name in recipe.variables() for each in ancestry(name, variables)))


def input_names(bundle: Bundle, sequences: Collection[str]) -> list[str]:
    """List every column that a model can use, given the sequences that may come beside its own."""
    own = [(block.sequence, block.phase, block.region) for block in bundle.blocks]
    names = _qualified(raw_names(bundle.recipe, bundle.variables), own)
    if bundle.method:
        others = [(sequence, *place[1:]) for sequence in sorted(sequences) for place in own]
        names += [*_qualified(FILES, [*own, *others]), PREPROCESSED]
    return list(dict.fromkeys([*bundle.features, *names]))


def _qualified(names: Iterable[str], places: Iterable[tuple[str, ...]]) -> list[str]:
    subsets = (parts for place in places for parts in product(*((NONE, part) for part in place)))
    endings = dict.fromkeys("/".join(part for part in parts if part != NONE) for parts in subsets)
    return [f"{name}:{ending}" if ending else name for ending in endings for name in names]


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
