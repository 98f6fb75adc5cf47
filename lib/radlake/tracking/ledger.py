"""The lake's note of what has reached MLflow. MLflow takes seconds to import, so a quiet night spares it."""

from collections.abc import Callable
from typing import Self

from pydantic import BaseModel, ValidationError

from radlake import storage
from radlake.keys import digest

LOGGED_FILE = "mlflow-logged.json"


class Ledger(BaseModel):
    """The content of `mlflow-logged.json`. Losing it costs one comparison with MLflow.

    Attributes:
        location: Where the lake was when this was written.
        owner: Marks this lake's runs and models on a server that others share.
        experiment_id: MLflow's number for the study.
        census: What the lake's own store held, so that a deletion in it is noticed.
        stamps: A hash of what was last logged, for the results and for the report.
        undeleted: The folders of withdrawn models that MLflow could not delete, and no longer lists.
    """

    location: str = ""
    owner: str = ""
    experiment_id: str | None = None
    census: str | None = None
    stamps: dict[str, str] = {}
    undeleted: list[str] = []
    _found: bool = False

    @classmethod
    def read(cls, lake: str, say: Callable[[str], None] = lambda _: None) -> Self:
        """Read a lake's ledger; a missing or damaged one is blank."""
        file = f"{lake}/{LOGGED_FILE}"
        if not storage.exists(file):
            return cls()
        try:
            ledger = cls.model_validate_json(storage.read_bytes(file))
        except ValidationError:
            say(f"MLflow: {file} is damaged, so the runs are compared with the lake again. Nothing is lost.")
            ledger = cls()
        ledger._found = True
        return ledger

    @property
    def found(self) -> bool:
        """Whether the lake has logged before."""
        return self._found

    def claim(self, lake: str, lake_id: str) -> None:
        """Settle the owner. A lake that was moved keeps its runs; a copy leaves them to the original."""
        if not self.owner or (self.location != lake and self._original_remains()):
            self.owner, self.stamps = digest(lake_id, lake), {}
        self.location = lake

    def write(self) -> None:
        """Store the ledger. The caller holds the lake's lock."""
        storage.write_bytes(f"{self.location}/{LOGGED_FILE}", self.model_dump_json(indent=1).encode())

    def _original_remains(self) -> bool:
        try:
            return self.read(self.location).owner == self.owner
        except OSError:
            return True
