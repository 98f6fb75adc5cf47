"""What is logged, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field

KEY_TAG = "radlake.key"
OWNER_TAG = "radlake.lake"
PARENT_TAG = "mlflow.parentRunId"
STATUS_TAG = "radlake.status"
SUMMARY_TAG = "radlake.summary"
_NOTE_TAG = "mlflow.note.content"
RESULTS_TAG = "radlake.result_keys"


def described(tags: Mapping[str, str], held: Mapping[str, str]) -> dict[str, str]:
    """Show the summary among these tags as the description, unless a user has written their own."""
    ours = held.get(_NOTE_TAG, "") == held.get(SUMMARY_TAG, "")
    return {**tags, _NOTE_TAG: tags[SUMMARY_TAG]} if ours and SUMMARY_TAG in tags else dict(tags)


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
