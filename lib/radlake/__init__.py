"""Multi-centre radiomics on Spark and Delta Lake.

The public names load on first use, so that importing radlake costs nothing.
"""

from typing import TYPE_CHECKING

from radlake.exports import on_first_use

if TYPE_CHECKING:
    from radlake.api import open_lake, register_catalogue, run
    from radlake.errors import RadlakeError, Refusal, StudyError
    from radlake.features.maps import extract_maps
    from radlake.features.single import extract_features
    from radlake.harmonize import ComBat, CovBat, JointComBat, OPNestedComBat, QuantileComBat, ShrinkageComBat
    from radlake.lake.models import load_model

__all__ = [
    "ComBat",
    "CovBat",
    "JointComBat",
    "OPNestedComBat",
    "QuantileComBat",
    "RadlakeError",
    "Refusal",
    "ShrinkageComBat",
    "StudyError",
    "extract_features",
    "extract_maps",
    "load_model",
    "open_lake",
    "register_catalogue",
    "run",
]

_HOMES = {
    "api": ("open_lake", "register_catalogue", "run"),
    "errors": ("RadlakeError", "Refusal", "StudyError"),
    "features.maps": ("extract_maps",),
    "features.single": ("extract_features",),
    "harmonize": ("ComBat", "CovBat", "JointComBat", "OPNestedComBat", "QuantileComBat", "ShrinkageComBat"),
    "lake.models": ("load_model",),
}
__getattr__ = on_first_use(__name__, _HOMES)
