"""A user's own feature family, in one file."""

import numpy as np

from radlake.features.families import Family


class Tails(Family):
    name = "tails"
    features = ("p1", "p99", "TopLevelShare")
    sentence = "tail percentiles"

    def measure(self, sample):
        low, high = np.percentile(sample.values, [1, 99])
        return {"p1": low, "p99": high, "TopLevelShare": np.mean(sample.levels == sample.levels.max())}
