"""The extract stage: from prepared volumes to a vector per region, normalization and discretization.

It makes two Spark passes, each only over what is missing: one fits every scan's maps, and one computes
features. Between them, the standards of the matching methods are learned from the landmarks found.
"""

from radlake.stages.context import Context
from radlake.stages.extract.account import check_grey_levels, deliveries
from radlake.stages.extract.maps import fit_maps
from radlake.stages.extract.scans import prepared_scans
from radlake.stages.extract.standards import STAGE, match_to_standards
from radlake.stages.extract.vectors import current_rows, extract_vectors


def run(context: Context) -> None:
    """Compute the missing vectors, and publish the ones that the study calls for."""
    scans = prepared_scans(context.lake)
    maps, fits = match_to_standards(context, fit_maps(context, scans))
    vectors = extract_vectors(context, maps)
    context.account(STAGE, deliveries(context.study.normalizations, scans, maps, vectors))
    check_grey_levels(vectors)
    context.publish("current_fits", [{"slot": slot, "key": key} for slot, key in fits.items()], STAGE)
    context.publish("current_vectors", current_rows(vectors), STAGE)
