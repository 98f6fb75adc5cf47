"""What every harmonization step works on. Feature arrays are always rows × features."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator

from radlake.errors import Refusal, suggestion

Floats = Annotated[
    NDArray[np.float64],
    PlainValidator(lambda listed: np.array(listed, dtype=np.float64)),
    PlainSerializer(lambda array: array.tolist()),
]
"""An array that is written to JSON as nested lists, with null for NaN."""

Codes = NDArray[np.intp]
Flags = NDArray[np.bool_]

ROUNDING = 1e-12
"""A spread below this share of a feature's magnitude is rounding noise."""


@dataclass(frozen=True)
class Rows:
    """What is known about the rows of a feature array.

    Attributes:
        keys: The rows' index labels.
        design: The protected covariates, rows × columns, centred on the training rows.
        codes: For each batch variable, the position of each row's level in `levels`.
        levels: For each batch variable, its levels. Enrolled levels come last.
    """

    keys: Sequence[Hashable]
    design: Floats
    codes: Mapping[str, Codes]
    levels: Mapping[str, tuple[str, ...]]

    def indicators(self, variable: str) -> Floats:
        """Return rows × levels, with a one at each row's level."""
        return np.eye(len(self.levels[variable]))[self.codes[variable]]

    def reference(self, variable: str, level: str) -> int:
        """Return the position of the reference batch, refusing one that no row has."""
        if level not in self.levels[variable]:
            raise Refusal(
                f"the reference batch '{level}' is not a level of {variable} in the training rows; "
                + suggestion(level, self.levels[variable])
            )
        return self.levels[variable].index(level)


def missing_patterns(values: Floats, features: Codes) -> Iterator[tuple[Flags, list[int]]]:
    """Group some features by the rows in which they are observed, and yield those rows with each group."""
    groups: dict[bytes, list[int]] = {}
    for feature, known in zip(features.tolist(), ~np.isnan(values[:, features].T), strict=True):
        groups.setdefault(known.tobytes(), []).append(feature)
    for pattern, own in groups.items():
        yield np.frombuffer(pattern, dtype=np.bool_), own
