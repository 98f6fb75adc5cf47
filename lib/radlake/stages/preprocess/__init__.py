"""The preprocess stage: one task per subject's visit, publishing the volumes that extraction reads."""

from radlake.stages.context import Context
from radlake.stages.preprocess.account import deliveries, figure_rows, volume_rows
from radlake.stages.preprocess.visits import preprocessed_scans

STAGE = "preprocess"


def run(context: Context) -> None:
    """Preprocess the visits that are new or changed; with every step off, let `prepared` pass through."""
    scans = preprocessed_scans(context) if context.study.preprocessing.enabled else []
    context.account(STAGE, deliveries(scans))
    context.publish("quality_figures", figure_rows(scans))
    context.publish("preprocessed", volume_rows(scans))
