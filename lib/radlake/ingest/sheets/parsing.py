"""The work done on a Spark worker for one feature table."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from radlake.errors import Refusal, listing
from radlake.keys import digest
from radlake.lake.writer import Row
from radlake.readers.feature_tables import FeatureTable, read_features
from radlake.readers.table_options import Kind, TableSource
from radlake.readers.tables import read_file

ALGORITHM = 2


@dataclass(frozen=True)
class Reading:
    """One file's content, and how to read it.

    Attributes:
        checksum: SHA-256 of the file when the run was planned.
    """

    source: TableSource
    checksum: str
    kinds: dict[str, Kind]
    clinical: tuple[str, ...]
    forgotten: frozenset[str]

    @property
    def version(self) -> str:
        """Hash of everything that decides the rows; the file's name does not."""
        settings = self.source.key_fields(without=("features", "modality"))
        return digest("table", ALGORITHM, self.checksum, settings, self.kinds, self.clinical)

    def read(self) -> FeatureTable | None:
        """Parse the file; None if it has gone or changed since the run was planned."""
        try:
            data = read_file(self.source.features)
        except Refusal:
            return None
        if hashlib.sha256(data).hexdigest() != self.checksum:
            return None
        return read_features(
            data, self.source, kinds=self.kinds, clinical=self.clinical, forgotten=self.forgotten
        )


@dataclass(frozen=True)
class Packing:
    """The vectors of one file that the lake lacks."""

    reading: Reading
    names_key: str
    keys: frozenset[str]


def describe(reading: Reading) -> Iterator[Row]:
    """Yield the file's rows of `table_rows`."""
    version = reading.version
    try:
        table = reading.read()
    except Refusal as refusal:
        yield {"version": version, "reason": str(refusal)}
        return
    if table is None:
        return
    yield {"version": version, "features": table.names, "reason": "; ".join(table.repairs) or None}
    for problem in table.problems:
        who = {"centre": problem.centre, "person_id": problem.person_id}
        yield {"version": version, "line": problem.row, **who, "reason": problem.reason}
    declared = table.attributes.to_dict("index")
    for (line, labels), key, values in zip(
        table.labels.to_dict("index").items(), _keys(table), table.values, strict=True
    ):
        attributes = {name: text for name, text in declared[line].items() if text is not None}
        row = {"version": version, "line": line, **labels}
        if np.isnan(values).all():
            yield {**row, "reason": "it holds no feature value; extract the case again, or delete the row"}
        else:
            yield {**row, "attributes": json.dumps(attributes), "key": key, "reason": _gaps(table, values)}


def pack(task: Packing) -> Iterator[Row]:
    """Yield the file's missing rows of `vectors`."""
    table, wanted = task.reading.read(), set(task.keys)
    if table is None:
        return
    for key, person, values in zip(_keys(table), table.labels["person_id"], table.values, strict=True):
        if key in wanted:
            wanted.remove(key)
            row = {"key": key, "person_id": person, "names_key": task.names_key}
            yield {**row, "vector": values, "reason": _gaps(table, values)}


def _keys(table: FeatureTable) -> Iterator[str]:
    names = digest(table.names)
    for labels, values in zip(table.labels.to_numpy().tolist(), table.values, strict=True):
        yield digest("imported", labels, names, hashlib.sha256(values.tobytes()).hexdigest())


def _gaps(table: FeatureTable, values: np.ndarray) -> str | None:
    missing = [table.names[place] for place in np.flatnonzero(np.isnan(values))]
    return f"the table has no value for {listing(missing)}" if missing else None
