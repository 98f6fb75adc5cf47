"""The models that an experiment can fit. Each is a `Learner` in a module of its own.

The modules import their numerical code only to fit, so that a study file is checked quickly.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from radlake.errors import Refusal
from radlake.registry import LOADED, RECEIVED, Registry, label_of

if TYPE_CHECKING:
    import numpy as np

    from radlake.models.arrays import Flags, Floats, Ints


@dataclass(frozen=True)
class Training:
    """What a model is fitted to.

    Attributes:
        x: Rows by predictors, harmonized and standardised.
        classes: Each row's class, counted from 0; for survival, 1 if the event was seen.
        n_classes: How many classes there are. The training rows may lack some.
        time: Follow-up; empty unless the outcome is survival.
        people: A number for each row's person, for a model that divides the rows to tune itself.
        experiment: Its settings, such as `penalty`, `trees` and `model_options`.
        rng: The source of any randomness.
    """

    x: Floats
    classes: Ints
    n_classes: int
    time: Floats
    people: Ints
    experiment: Any
    rng: np.random.Generator

    @property
    def event(self) -> Flags:
        """Whether each row had the event, or is in the positive one of two classes."""
        happened: Flags = self.classes == 1
        return happened


@dataclass(frozen=True, kw_only=True)
class Learner:
    """A way to fit a model.

    Attributes:
        outcome: The kind of outcome that it predicts.
        fit: Returns None if the fit failed. Otherwise a `Linear` or `Forest` of `radlake.models.predictors`,
            or else parameters for `predict`: dictionaries, lists, arrays and numbers, stored as JSON.
        predict: Takes those parameters and predictors, and returns each row's log relative hazard, or rows by
            class probabilities. With two classes, the positive one's probability is enough.
        sentence: What the methods paragraph says of it.
        citation: Its reference.
        version: Raised when a built-in model's results change. A user's model is known by its code.
        predicts_rate: Whether a survival model gives the log event rate itself, as Poisson regression does.
        restrained: Whether it copes with more predictors than events, as a penalised model does.
        selects: Whether it chooses among the predictors by the outcome, and gives the others no weight.
    """

    outcome: Literal["survival", "classification"]
    fit: Callable[[Training], Any]
    predict: Callable[[Any, Floats], Floats] | None = None
    sentence: str = ""
    citation: str | None = None
    version: int = 1
    predicts_rate: bool = False
    restrained: bool = False
    selects: bool = False


_BUILT_IN: Mapping[str, str] = {
    name: f"radlake.models.learners.{name}:LEARNER" for name in ("cox", "poisson", "forest", "logistic")
} | {
    f"elastic-net-{name}": f"radlake.models.learners.elastic_net:{name.upper()}"
    for name in ("cox", "logistic")
}
LEARNERS: Registry[Learner] = Registry("model", "radlake.models", _BUILT_IN)
register = LEARNERS.register


def learner_with_code(label: str, code_key: str) -> Learner:
    """Find the user's learner that fitted a stored model, among those loaded, registered or installed.

    A stored model never says where its code is, so that opening one runs nothing.

    Raises:
        Refusal: No learner has that very code.
    """
    loaded = [name for group, name in (*LOADED, *RECEIVED) if group == LEARNERS.group]
    for name in dict.fromkeys([*loaded, *LEARNERS.names()]):
        if label_of(name) == label and LEARNERS.version(name) == code_key:
            return LEARNERS.find(name)
    raise Refusal(
        f"the model was fitted by your own '{label}', whose code is not loaded or has been edited since; "
        f"restore that code, and outside its study call radlake.models.learners.register('{label}', ...)"
    )
