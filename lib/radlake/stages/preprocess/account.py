"""Turns the scans' results into rows of `preprocessed`, `quality_figures` and `deliveries`."""

from collections.abc import Iterator, Sequence

from radlake.keys import NONE
from radlake.stages.context import Row
from radlake.stages.preprocess.visits import Result


def volume_rows(results: Sequence[Result]) -> Iterator[Row]:
    """List each scan's volumes. A refused scan keeps a row, as an empty table turns preprocessing off."""
    for scan, found in results:
        for role, name, key in found["volumes"] or [("image", "image", None)]:
            yield _owner(scan) | {"role": role, "name": name, "key": key}


def figure_rows(results: Sequence[Result]) -> Iterator[Row]:
    """List the quality figures."""
    for scan, found in results:
        for step, part, figure, value in found["figures"]:
            yield _owner(scan) | {"step": step, "part": part, "figure": figure, "value": value}


def deliveries(results: Sequence[Result]) -> Iterator[Row]:
    """List the scans and regions that were refused."""
    for scan, found in results:
        parts = [
            scan["subject"],
            *(scan[part] for part in ("visit", "sequence", "phase") if scan[part] != NONE),
        ]
        reasons = {"/".join([*parts, region]): reason for region, reason in found["refused_regions"].items()}
        if found["refusal"]:
            reasons["/".join(parts)] = found["refusal"]
        refused = {"centre": scan["centre"], "person_id": scan["person_id"], "status": "refused"}
        yield from (refused | {"item": item, "reason": reason} for item, reason in reasons.items())


def _owner(scan: Row) -> dict[str, str]:
    return {"scan_id": scan["scan_id"], "person_id": scan["person_id"]}
