"""The name table: IBSI's tags, with their permanent codes and PyRadiomics' names. Imports nothing heavy."""

from typing import NamedTuple, get_args

from radlake.features.families import families_of
from radlake.features.families.base import IbsiFamily
from radlake.features.ibsi.settings import AggregationName

_FAMILIES = [kind for kind in families_of("ibsi").values() if issubclass(kind, IbsiFamily)]
_CLASSES = {
    "morph": "shape",
    "stat": "firstorder",
    "ih": "firstorder",
    "cm": "glcm",
    "rlm": "glrlm",
    "szm": "glszm",
    "ngt": "ngtdm",
    "ngl": "gldm",
}


class Name(NamedTuple):
    """One standardised feature.

    Attributes:
        tag: Its tag in IBSI's reference tables, without the aggregation.
        code: IBSI's permanent identifier.
        pyradiomics: Its class and name in PyRadiomics, if that has it.
    """

    tag: str
    code: str
    pyradiomics: str | None


NAMES = tuple(
    Name(
        f"{kind.name}_{row.tag}",
        row.code,
        None if row.pyradiomics == "-" else f"{_CLASSES[kind.name]}_{row.pyradiomics}",
    )
    for kind in _FAMILIES
    for row in kind.table.rows
    if row.tag != "-"
)
TAGS = tuple(
    f"{kind.name}_{name}"
    for kind in _FAMILIES
    for name in kind.aggregated(kind.features, get_args(AggregationName))
)
"""Every feature's tag, under every aggregation."""
