"""The kinds of experiment. Each is one module, whose class holds its options and evaluates a cell.

The modules import their numerical code only to evaluate, so that a study file is checked quickly.
"""

from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny, ValidationInfo

from radlake.errors import suggestion
from radlake.models.kinds.classification import Classification
from radlake.models.kinds.divergence import Divergence
from radlake.models.kinds.identification import CentreIdentification
from radlake.models.kinds.survival import Survival
from radlake.models.options import BaseExperiment
from radlake.registry import Registry

__all__ = ["KINDS", "CentreIdentification", "Classification", "Divergence", "Experiment", "Survival"]

KINDS: Registry[type[BaseExperiment]] = Registry(
    "kind of experiment",
    "radlake.experiments",
    {
        "survival": "radlake.models.kinds.survival:Survival",
        "classification": "radlake.models.kinds.classification:Classification",
        "centre-identification": "radlake.models.kinds.identification:CentreIdentification",
        "divergence": "radlake.models.kinds.divergence:Divergence",
    },
)


def _of_its_kind(given: Any, info: ValidationInfo) -> Any:
    """Validate an experiment's keys with the class that its `kind` names.

    Reading a study file must run no file that it names, so a user's kind is registered or installed.
    """
    if not isinstance(given, dict):
        return given
    keys = {"kind" if str(key).lower() == "kind" else key: value for key, value in given.items()}
    if "kind" not in keys:
        raise ValueError("the key 'kind' is required")
    known = {name.lower(): name for name in KINDS.names()}
    if (kind := known.get(str(keys["kind"]).lower())) is None:
        raise ValueError(f"kind: '{keys['kind']}' is not known; {suggestion(keys['kind'], known.values())}")
    return KINDS.find(kind).model_validate(keys | {"kind": kind}, context=info.context)


Experiment = Annotated[SerializeAsAny[BaseExperiment], BeforeValidator(_of_its_kind)]
