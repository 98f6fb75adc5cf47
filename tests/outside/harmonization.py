"""A harmonization as a user would write it, in one file outside radlake."""

from dataclasses import dataclass

import numpy as np

from radlake.harmonize import Floats, Rows


@dataclass
class MedianCentring:
    """Subtracts each batch's medians, one batch variable after another."""

    sentence = "subtracting each batch's median"
    smallest_batch = 2

    medians: dict[str, list[Floats]]

    @classmethod
    def fit(cls, values: Floats, rows: Rows):
        return cls({variable: [] for variable in rows.codes}).enrol(values, rows)

    def enrol(self, values: Floats, rows: Rows):
        for variable, known in self.medians.items():
            for level in range(len(known), len(rows.levels[variable])):
                known.append(np.nanmedian(values[rows.codes[variable] == level], axis=0))
            values = values - np.array(known)[rows.codes[variable]]
        return self

    def apply(self, values: Floats, rows: Rows) -> Floats:
        return values - sum(np.array(known)[rows.codes[name]] for name, known in self.medians.items())
