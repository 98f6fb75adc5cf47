"""PyRadiomics' feature classes with their features, in its order."""

from radlake.features.families import families_of

FEATURES = {name: tuple(kind.features) for name, kind in families_of("pyradiomics").items()}
