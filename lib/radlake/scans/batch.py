"""PyRadiomics' batch form: a table of images and masks in, the same table with their features out.

Paths start at the list's folder. The optional columns `Label`, `Label_channel` and `Region` choose each row's
region.

The result keeps your rows and columns as they were written, and adds `radlake_status`, `radlake_reason` and
the features. A row that cannot be used is `refused` with its reason, the others carry on, and the exit code
is 3. Text that a spreadsheet would run as a formula gets an apostrophe before it. With `--maps FOLDER`, each
row's maps go into `FOLDER/row-N`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from radlake.errors import Refusal, StudyError
from radlake.features.params import ParamsError, load_params
from radlake.formats.volumes import SUFFIXES
from radlake.readers.tables import parse_table
from radlake.scans.workers import run_each

IMAGE, MASK, LABEL, CHANNEL, REGION = COLUMNS = ("Image", "Mask", "Label", "Label_channel", "Region")
STATUS, REASON, MAPS = "radlake_status", "radlake_reason", "radlake_maps"


class Row(NamedTuple):
    """One scan: its row's number in the file, and its cells under `COLUMNS`, blank where absent."""

    number: int
    image: str
    mask: str
    label: str
    channel: str
    region: str


class Measured(NamedTuple):
    """One row's features, and what was repaired, is undefined or deserves caution."""

    names: tuple[str, ...] = ()
    values: NDArray[np.float64] = np.zeros(0)
    remark: str | None = None


@dataclass(frozen=True)
class Batch:
    """A list of scans.

    Attributes:
        cells: The table as text, indexed by row number.
        folder: Where its relative paths start.
        repairs: What was assumed or left out in reading it.
        region: The region of an RTSTRUCT or SEG, for the rows that name none.
    """

    cells: pd.DataFrame
    folder: Path
    repairs: tuple[str, ...]
    region: str

    @classmethod
    def read(cls, file: Path, *, region: str | None = None) -> "Batch":
        """Read a CSV file or a workbook. `region` serves the rows that name none.

        Raises:
            StudyError: If it is no table, or lacks a column or any row.
        """
        remedy = f"give an image with its mask, or a table with the columns {IMAGE} and {MASK}"
        if file.name.lower().endswith(SUFFIXES):
            raise StudyError(f"{file} is an image; give its mask after it")
        try:
            table = parse_table(file.read_bytes(), expect=COLUMNS)
        except Refusal as refusal:
            raise StudyError(f"{file}: {refusal}") from refusal
        except OSError as error:
            raise StudyError(f"{file} cannot be read ({error.strerror}); {remedy}") from error
        if missing := [name for name in (IMAGE, MASK) if name not in table.cells.columns]:
            raise StudyError(f"{file} has no column {' or '.join(missing)}; {remedy}")
        if table.cells.empty:
            raise StudyError(f"{file} lists no scan; add a row for each")
        return cls(table.cells, file.absolute().parent, table.repairs, region or "")

    def extract(
        self, params: str | None, *, jobs: int, maps: Path | None, done: Callable[[Row, Refusal | None], None]
    ) -> pa.Table:
        """Return the table with each row's status, reason and features. A refused row keeps its place.

        Args:
            params: As `extract_features` takes them.
            jobs: The number of worker processes.
            maps: If given, each row's voxel maps are written into a folder here, in place of its features.
            done: Called as each row finishes.

        Raises:
            ParamsError: If the parameters suit neither a two-dimensional nor a three-dimensional image.
        """
        try:
            load_params(params)
        except ParamsError as error:
            try:
                load_params(params, planar=True)
            except ParamsError:
                raise error from None
        columns = (
            self.cells[name].tolist() if name in self.cells else [""] * len(self.cells) for name in COLUMNS
        )
        rows = list(map(Row._make, zip(self.cells.index.tolist(), *columns, strict=True)))
        rows = [row._replace(region=row.region or self.region) for row in rows]
        results: dict[int, Measured | Refusal] = {}
        name_lists: dict[tuple[str, ...], tuple[str, ...]] = {}
        for position, result in run_each(partial(_measure, self.folder, params, maps), rows, jobs):
            refusal = result if isinstance(result, Refusal) else None
            # Rows share one list of names, which is larger than their values.
            if isinstance(result, Measured):
                result = result._replace(names=name_lists.setdefault(result.names, result.names))
            results[position] = result
            done(rows[position], refusal)
        return self._table(rows, [results[position] for position in range(len(rows))], maps)

    def _table(
        self, rows: Sequence[Row], results: Sequence[Measured | Refusal], maps: Path | None
    ) -> pa.Table:
        measured = [each if isinstance(each, Measured) else Measured(remark=str(each)) for each in results]
        lists = {id(each.names): each.names for each in measured}
        names = list(dict.fromkeys(name for own in lists.values() for name in own))
        places = {key: pd.Index(names).get_indexer(list(own)) for key, own in lists.items()}
        values = np.full((len(names), len(rows)), np.nan)
        for column, each in zip(values.T, measured, strict=True):
            column[places[id(each.names)]] = each.values
        added = {
            STATUS: pa.array(["ok" if isinstance(each, Measured) else "refused" for each in results]),
            REASON: pa.array([each.remark for each in measured], pa.string()),
            **{name: pa.array(row, from_pandas=True) for name, row in zip(names, values, strict=True)},
        }
        if maps is not None:
            folders = zip(rows, results, strict=True)
            added[MAPS] = pa.array(
                [
                    str(_maps_folder(maps, row)) if isinstance(each, Measured) else None
                    for row, each in folders
                ],
                pa.string(),
            )
        kept = [
            (name, pa.array(cells.tolist(), pa.string()))
            for name, cells in self.cells.items()
            if name not in added
        ]
        headers, arrays = zip(*kept, *added.items(), strict=True)
        return pa.table(list(arrays), names=list(headers))


def _maps_folder(maps: Path, row: Row) -> Path:
    return maps / f"row-{row.number}"


def _measure(folder: Path, params: str | None, maps: Path | None, row: Row) -> Measured:
    from radlake.scans.files import open_files

    image, mask = (folder / Path(cell.replace("\\", "/")).expanduser() for cell in (row.image, row.mask))
    if not row.image or not (row.mask or image.is_dir()):
        raise Refusal(f"its {MASK if row.image else IMAGE} is blank; give a file")
    label, channel = _whole(row.label, LABEL, least=1), _whole(row.channel, CHANNEL, least=0)
    files = (image, mask if row.mask else None)
    opened, notes = open_files(*files, params, region=row.region or None, label=label, channel=channel)
    with opened as case:
        if maps is not None:
            from radlake.features.maps import write_maps

            write_maps(case, _maps_folder(maps, row))
            return Measured(remark="; ".join(notes) or None)
        found = case.extract()
    remark = "; ".join(filter(None, (*notes, found.reason, found.flag))) or None
    return Measured(tuple(case.params.feature_names()), found.values, remark)


def _whole(cell: str, column: str, *, least: int) -> int | None:
    """Read a whole number, which pandas writes as `2.0` in a column with blanks."""
    digits = cell.removesuffix(".0")
    if cell and not (digits.isdecimal() and int(digits) >= least):
        raise Refusal(f"its {column} is '{cell}'; give a whole number from {least}, or leave it blank")
    return int(digits) if cell else None
