"""Reads a file of patients to score, as users save tables."""

import pandas as pd

from radlake.errors import Refusal
from radlake.predict.bundle import Bundle
from radlake.predict.inputs import raw_names
from radlake.readers.tables import SUBJECT_HEADERS, parse_table, read_file, subject_position
from radlake.readers.values import Notation, read_numbers


def read_patients(location: str, bundle: Bundle) -> tuple[pd.DataFrame, pd.DataFrame, tuple[str, ...]]:
    """Return each row's number and any subject, the rows for `Model.predict`, and the file's repairs."""
    features = bundle.features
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
    if (position := subject_position(list(cells.columns))) is not None:
        identifiers["subject"] = cells.iloc[:, position]
    return identifiers, pd.DataFrame(columns), table.repairs
