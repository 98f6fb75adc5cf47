"""What the report and the MLflow runs are read from. `radlake.lake.reader.Lake` is one."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import pandas as pd
import pyarrow.dataset as ds

Parameters = Sequence[Any] | Mapping[str, Any] | None


class Source(Protocol):
    """Answers DuckDB's SQL over a lake's tables and views."""

    def sql(self, query: str, params: Parameters = None) -> pd.DataFrame:
        """Answer a query."""

    def rows(self, query: str, params: Parameters = None) -> list[dict[str, Any]]:
        """Answer a query as one dictionary per row."""

    def dataset(self, name: str) -> ds.Dataset:
        """Open a table's files."""

    def feature_names(self, names_key: str) -> list[str]:
        """Return the ordered names of a packed vector's values."""
