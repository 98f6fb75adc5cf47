"""A user's own harmonization: a dataclass whose fields are its estimates.

The dataclass has a class method `fit(values, rows)` and a method `apply(values, rows)`.

- `values` is rows × features, with NaN for missing cells. `rows.codes[variable]` gives each row's position in
  `rows.levels[variable]`, and `rows.design` holds the protected covariates.
- `apply` must treat each row on its own, because it also scores single patients.
- The fields are stored as JSON, so use numbers, text, lists and dictionaries, and `Floats` for arrays.
- To allow enrolment, add `enrol(self, values, rows)`, which returns an instance that also knows the new
  levels. They come last in `rows.levels`. You may also set `citation`, and `smallest_batch`, which is 3 by
  default.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, is_dataclass, replace
from functools import cache, partial
from typing import Any, Literal, Self

import numpy as np
from pydantic import JsonValue, PydanticUserError, TypeAdapter

from radlake.errors import Refusal, StudyError
from radlake.harmonize.registry import HARMONIZATIONS, Method, names_of
from radlake.harmonize.rows import Floats, Rows
from radlake.harmonize.training import Training
from radlake.registry import label_of


@dataclass(frozen=True, eq=False)
class OutsideStep:
    """The estimates of a user's method. They hold no code and no path, so reading them runs nothing.

    Attributes:
        label: The method's name, under which a study file, `register` or an entry point must supply it.
        code: The hash of the code that made the estimates. No other code may apply them.
    """

    label: str
    code: str
    estimates: JsonValue
    kind: Literal["outside"] = "outside"

    def apply(self, values: Floats, rows: Rows) -> Floats:
        """Harmonize rows with the user's `apply`."""
        harmonized = np.asarray(self._restored().apply(values.copy(), rows), dtype=np.float64)
        if harmonized.shape != values.shape:
            raise Refusal(
                f"{self.label}.apply returned the shape {harmonized.shape} for values of {values.shape}; "
                "return one value for each cell"
            )
        return harmonized

    def enrol(self, values: Floats, rows: Rows) -> Self:
        """Learn the rows' new levels with the user's `enrol`."""
        fitted = self._restored()
        if not hasattr(fitted, "enrol"):
            raise Refusal(f"{self.label} cannot learn a new batch; give it a method `enrol`, or fit it again")
        return replace(self, estimates=_plain(type(fitted), fitted.enrol(values.copy(), rows)))

    def _restored(self) -> Any:
        for name in names_of(self.label):
            with suppress(StudyError):  # A file that another study named may be gone.
                if HARMONIZATIONS.version(name) == self.code:
                    return _adapter(HARMONIZATIONS.find(name)).validate_json(json.dumps(self.estimates))
        raise Refusal(
            f"the code of the harmonization {self.label} is absent, or has changed since the fit; supply "
            "it as it was, by the study file, `radlake.harmonize.register` or an entry point, or fit it again"
        )


def as_method(name: str) -> Method:
    """Load a user's dataclass, and describe it as the built-in methods are described."""
    kind, label = HARMONIZATIONS.find(name), label_of(name)
    if not (
        isinstance(kind, type) and is_dataclass(kind) and hasattr(kind, "fit") and hasattr(kind, "apply")
    ):
        raise StudyError(
            f"harmonization '{label}' must be a dataclass with the methods `fit` and `apply`; "
            "see docs/extending.md"
        )
    _adapter(kind)
    code = str(HARMONIZATIONS.version(name))
    stated = {key: getattr(kind, key) for key in ("citation", "smallest_batch") if hasattr(kind, key)}
    return Method(partial(_fit, kind, label, code), getattr(kind, "sentence", label), version=code, **stated)


def _fit(kind: Any, label: str, code: str, training: Training) -> Training:
    return training.then(
        OutsideStep(label, code, _plain(kind, kind.fit(training.values.copy(), training.rows)))
    )


def _plain(kind: type, fitted: object) -> JsonValue:
    """Return estimates as they are read from storage, so that a fit acts the same before and after it."""
    try:
        text = _adapter(kind).dump_json(fitted, warnings="error")
        _adapter(kind).validate_json(text)
    except ValueError as error:
        raise Refusal(
            f"{kind.__name__}'s `fit` and `enrol` must return an instance whose fields have their declared "
            f"types; declare arrays, and numbers that may be NaN, as `radlake.harmonize.Floats` ({error})"
        ) from error
    plain: JsonValue = json.loads(text)
    return plain


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    try:
        return TypeAdapter(kind)
    except PydanticUserError as error:
        raise StudyError(
            f"the fields of the harmonization {kind.__name__} cannot be stored as JSON; use numbers, text, "
            "lists and dictionaries, and `radlake.harmonize.Floats` for arrays"
        ) from error
