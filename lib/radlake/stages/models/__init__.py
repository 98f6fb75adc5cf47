"""Keeps each experiment's chosen model ready for use: bundled in `fits`, enrolled, and logged to MLflow."""

from radlake.predict.stored import STAGE
from radlake.stages.context import Context
from radlake.stages.models.choice import settle_models
from radlake.stages.models.sharing import log_models


def run(context: Context) -> None:
    """Take up the models that the evaluate stage has just chosen, except where one is frozen."""
    if context.study.experiments or context.lake.rows("FROM current_fits WHERE stage = ?", [STAGE]):
        settle_models(context, choose=True)
    log_models(context)


def update(context: Context) -> None:
    """Bring new enrolments to the models in use, without choosing again."""
    settle_models(context, choose=False)
    log_models(context)
