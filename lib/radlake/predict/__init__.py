"""Scores new patients with an experiment's chosen model. Needs neither Spark, MLflow nor scikit-learn."""

from radlake.predict.model import Model
from radlake.predict.stored import load_model

__all__ = ["Model", "load_model"]
