"""The preprocess stage: one task per subject's visit."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from radlake.stages.context import Context


def run(context: Context) -> None:
    """Let the view `prepared` pass the delivered volumes through."""
    context.publish("preprocessed", [])
