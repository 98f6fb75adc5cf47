"""What is logged, as plain data."""

from dataclasses import dataclass, field

KEY_TAG = "radlake.key"
OWNER_TAG = "radlake.lake"
STATUS_TAG = "radlake.status"
NOTE_TAG = "mlflow.note.content"
RESULTS_TAG = "radlake.result_keys"


@dataclass(frozen=True)
class Run:
    """An MLflow run. It holds aggregates only, never a row about a person.

    Attributes:
        key: Finds the run again, so that logging twice updates it.
        params: Logged once; MLflow does not let them change.
        artifacts: Text files, by name.
    """

    key: str
    name: str
    params: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    artifacts: dict[str, str] = field(default_factory=dict)
    children: tuple["Run", ...] = ()
