"""Reads a file of patients to score, as users save tables.

`--features` is the way into a model that was trained on imported features, and works for any other too. The
file is CSV, Excel or Parquet, with a row for each patient. It holds the variables, and the unharmonized
features that the model uses, under their names in the `features` view; `model.bundle.features` lists them. In
a combined model the names are `SEQUENCE/PHASE/REGION/FEATURE`. A row that cannot be scored gets a `reason`,
and the exit code is 3.
"""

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
