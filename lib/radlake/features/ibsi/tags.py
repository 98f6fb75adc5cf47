"""The name table: IBSI's tags, with their permanent codes and PyRadiomics' names. Imports nothing heavy.

Names are the tags of IBSI's reference tables: family, feature and, for texture, aggregation. A filtered
image's name comes first, as in `mean-5_stat_var`. `docs/ibsi-names.csv` gives each tag's permanent IBSI code
and its name in PyRadiomics; in Python that table is `radlake.features.ibsi.tags.NAMES`.

| Family | Meaning | Features |
|---|---|--:|
| `morph`, `loc` | Morphology and local intensity, of the unfiltered image only | 25, 2 |
| `stat`, `ih`, `ivh` | Statistics, histogram and intensity-volume histogram | 18, 23, 6 |
| `cm`, `rlm` | GLCM and GLRLM | 25, 16 |
| `szm`, `dzm`, `ngt`, `ngl` | GLSZM, GLDZM, NGTDM and NGLDM | 16, 16, 5, 17 |

Tags of `cm` and `rlm` end in each of `aggregations`: `_3D_avg` averages over directions, and `_3D_comb`
merges them. The other texture tags end in `_2D`, which averages over slices, `_2_5D`, which merges them, or
`_3D`.

A 2D image gets no `morph` or `loc` unless they are listed. Five features that IBSI has not standardised are
not computed: the densities in the oriented bounding box and the minimum enclosing ellipsoid, and `ivh_auc`.
"""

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
