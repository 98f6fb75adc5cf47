"""The harmonizations, by name. Importing this module loads none of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from radlake.keys import NONE
from radlake.registry import LOADED, RECEIVED, Registry, label_of

if TYPE_CHECKING:
    from radlake.harmonize.training import Training

SMALLEST_BATCH = 3
"""ComBat estimates a mean and a variance from each batch alone, and needs this many rows for them."""


@dataclass(frozen=True)
class Method:
    """A harmonization.

    Attributes:
        fit: Adds the method's steps to a `Training`.
        sentence: Completes "Features were harmonized by …" in a methods paragraph.
        citation: The reference for that sentence.
        version: Raised whenever a change moves the estimates, so that fits that are not frozen are redone.
        smallest_batch: The fewest training rows that a batch may have.
        protects: Whether it keeps the effects of the protected covariates.
        empirical_bayes: Whether it has a ComBat step, which follows the setting of that name.
    """

    fit: Callable[[Training], Training]
    sentence: str
    citation: str | None = None
    version: int | str = 1
    smallest_batch: int = SMALLEST_BATCH
    protects: bool = True
    empirical_bayes: bool = False


UNHARMONIZED = Method(lambda training: training, "no method", smallest_batch=1, protects=False)

PER_VARIABLE = {
    "combat": "radlake.harmonize.combat:COMBAT",
    "covbat": "radlake.harmonize.covbat:COVBAT",
    "quantile": "radlake.harmonize.batch_quantiles:QUANTILE",
    "quantile+combat": "radlake.harmonize.batch_quantiles:QUANTILE_COMBAT",
    "scores+combat": "radlake.harmonize.combat:SCORES_COMBAT",
}
"""The methods that take one batch variable, and so run once for each. All others take them at once."""

HARMONIZATIONS: Registry[Any] = Registry(
    "harmonization",
    "radlake.harmonizations",
    {
        NONE: "radlake.harmonize.registry:UNHARMONIZED",
        "shrinkage": "radlake.harmonize.shrinkage:SHRINKAGE",
        **PER_VARIABLE,
        "opnested": "radlake.harmonize.opnested:OPNESTED",
        "opnested+gmm": "radlake.harmonize.opnested:GMM_AS_BATCH",
        "opnested-gmm": "radlake.harmonize.opnested:GMM_PROTECTED",
        "scores+opnested": "radlake.harmonize.opnested:SCORES_OPNESTED",
        "joint": "radlake.harmonize.combat:JOINT",
        "scores+joint": "radlake.harmonize.combat:SCORES_JOINT",
    },
)
"""A built-in entry is a `Method`. A user's is a dataclass, as `radlake.harmonize.outside` describes."""

DECLARED: dict[str, None] = {}
"""The users' methods that study files have named in this process, latest last. Stored fits look here."""


def register(name: str, method: type) -> None:
    """Make a dataclass with `fit` and `apply` available as a harmonization, here and on Spark workers."""
    HARMONIZATIONS.register(name, method)


def find(name: str) -> Method:
    """Return the method of a name that `Harmonization.method_of` gave.

    Raises:
        StudyError: There is no such method, or a user's cannot be loaded or lacks a part.
    """
    if name in HARMONIZATIONS.built_in:
        method: Method = HARMONIZATIONS.find(name)
        return method
    from radlake.harmonize.outside import as_method

    return as_method(name)


def names_of(label: str) -> list[str]:
    """List the users' methods that this process knows and that have this label, the likeliest first."""
    loaded = [name for group, name in [*RECEIVED, *LOADED] if group == HARMONIZATIONS.group]
    known = dict.fromkeys([*reversed(DECLARED), *HARMONIZATIONS.names(), *loaded])
    return [name for name in known if label_of(name) == label]
