"""The `robustness` section of a study file."""

from collections.abc import Collection
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from radlake.errors import suggestion
from radlake.imaging.perturbation_options import Strength
from radlake.options import Names, Section

PERTURBATIONS = "perturbations"
RATED_BY = {"readers": "region", "retest": "visit", "scanners": "visit", "centres": "centre"}
"""Each source of real repeats, and the column in which one person's repeats differ."""


def _several(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(names) == 1 or len(set(names)) < len(names):
        raise ValueError(f"it lists {', '.join(names)}; give two or more different names to compare")
    return names


def _groups(given: Any) -> Any:
    is_nested = isinstance(given, list | tuple) and all(isinstance(each, list | tuple) for each in given)
    return given if is_nested else [given]


Compared = Annotated[Names, AfterValidator(_several)]


class Robustness(Section):
    """The sources of variation that features are tested against.

    Attributes:
        perturbations: How many times one scan of each person is perturbed.
        strength: How strongly.
        readers: Lists of regions that outline the same thing. The ICCs go under each list's first.
        retest: Visits that repeat one examination.
        scanners: Visits that repeat it on other scanners.
        centres: Centres that scanned the same people, under the same subject identifiers.
    """

    perturbations: Annotated[int, Field(ge=0, le=200)]
    strength: Strength
    readers: Annotated[tuple[Annotated[Compared, Field(min_length=1)], ...], BeforeValidator(_groups)]
    retest: Compared
    scanners: Compared
    centres: Compared

    @model_validator(mode="after")
    def _can_vary(self) -> Self:
        if self.perturbations == 1:
            raise ValueError(
                "one perturbation shows no variation; set perturbations to 2 or more, such as 20"
            )
        if self.perturbations and not any(self.strength.model_dump().values()):
            raise ValueError("every change under strength is 0, so that all features would pass; turn one on")
        if len({group[0] for group in self.readers}) < len(self.readers):
            raise ValueError("two lists of readers start with the same region; merge them")
        return self

    @property
    def sources(self) -> list[str]:
        """The sources that are turned on."""
        return [name for name in (PERTURBATIONS, *RATED_BY) if getattr(self, name)]

    def compared(self) -> list[tuple[str, tuple[str, ...]]]:
        """Return each list of real repeats, with its source."""
        lists = [(name, getattr(self, name)) for name in RATED_BY if name != "readers"]
        return [("readers", group) for group in self.readers] + [(name, own) for name, own in lists if own]

    def within_people(self) -> Self:
        """Leave out `centres`, whose repeats are different people to an experiment's folds."""
        return self.model_copy(update={"centres": ()})

    def check_readers(self, regions: Collection[str]) -> None:
        """Raise ValueError for a reader's region that a study with these regions cannot have."""
        for name in (name for group in self.readers for name in group if regions and name not in regions):
            raise ValueError(f"robustness.readers: '{name}' is no region; {suggestion(name, regions)}")
