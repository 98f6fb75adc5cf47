"""Scores new patients with an experiment's chosen model. Needs neither Spark, MLflow nor scikit-learn.

`load_model` reads a lake, so it is defined in `radlake.lake.models` and loaded only when it is asked for.
"""

from radlake.exports import on_first_use

__getattr__ = on_first_use("radlake", {"predict.model": ("Model",), "lake.models": ("load_model",)})
