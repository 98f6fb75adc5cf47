"""Reads a file of patients to score, as users save tables."""

import pandas as pd

from radlake.errors import Refusal
from radlake.predict.bundle import Bundle
from radlake.predict.variables import raw_names
from radlake.readers.subjects import SUBJECT_HEADERS
from radlake.readers.tables import parse_table, read_file
from radlake.readers.values import Notation, read_numbers


def read_patients(location: str, bundle: Bundle) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each row's number and subject, if the file names one; and the rows for `Model.predict`."""
    features = [name for block in bundle.blocks for name in block.features]
    variables = raw_names(bundle.recipe, bundle.variables)
    try:
        table = parse_table(read_file(location), expect=[*features, *variables, *SUBJECT_HEADERS])
    except Refusal as refusal:
        raise Refusal(f"{location}: {refusal}") from refusal
    cells = table.cells
    notation, columns = Notation(None, table.separator, cells), dict(cells.items())
    for name in cells.columns.intersection(features):
        numbers, unreadable = read_numbers(cells[name], notation)
        column = pd.Series(numbers, cells.index)
        columns[name] = column.astype(object).mask(unreadable, "not a number") if unreadable.any() else column
    identifiers = pd.DataFrame({"row": cells.index}, index=cells.index)
    if header := next((name for name in SUBJECT_HEADERS if name in cells.columns), None):
        identifiers["subject"] = cells[header]
    return identifiers, pd.DataFrame(columns)
