"""Works out where each scan of a visit lies, from supplied transforms or by registration."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from radlake.errors import Refusal
from radlake.imaging import steps
from radlake.imaging.geometry import Grid
from radlake.imaging.reconstruction import Stack, blend
from radlake.imaging.resampling import UNMOVED, Matrix, inverse, regrid, reorient, shape_at
from radlake.imaging.series import Prepared, Series, zero_filled
from radlake.imaging.volume import Volume

MAX_RECONSTRUCTED_VOXELS = 2**26
Register = Callable[[Volume, Volume, bool], steps.Outcome]
"""Registers a moving image, which may be a CT, to a fixed one."""


@dataclass(eq=False)
class Scan:
    """A series on its way through preprocessing.

    Attributes:
        stacks: Its image, then any further stacks, each with the transform from the first to it.
            They keep their non-finite voxels.
        view: The image by which it is registered and its brain is found.
        transform: Takes points of the target to this scan.
    """

    series: Series
    stacks: list[Stack]
    view: Volume
    transform: Matrix = field(default_factory=UNMOVED.copy)
    result: Prepared = field(default_factory=Prepared)

    @classmethod
    def of(cls, series: Series, *, reoriented: bool) -> "Scan":
        """Start on a series, first turning all its volumes to LPS if asked."""
        result = Prepared()
        if reoriented:
            image = reorient(series.image)
            result.note("reorient", {"changed": image is not series.image})
            regions = {name: reorient(mask) for name, mask in series.regions.items()}
            companions = {role: reorient(volume) for role, volume in series.companions.items()}
            series = replace(series, image=image, regions=regions, companions=companions)
        return cls(series, [(series.image, UNMOVED)], zero_filled(series.image), result=result)

    @contextmanager
    def attempt(self, what: str, remedy: str) -> Iterator[None]:
        """Turn a step's refusal into this scan's."""
        try:
            yield
        except Refusal as cause:
            self.result.refusal = f"{what} failed: {cause}; {remedy}"


def surviving(scans: Sequence[Scan]) -> list[Scan]:
    """Leave out the scans that have been refused."""
    return [scan for scan in scans if scan.result.refusal is None]


def choose_target(scans: Sequence[Scan], preferred: Sequence[str]) -> Scan:
    """Pick the first preferred sequence that the visit has, or else the scan with the smallest voxels."""
    ranks = [name.lower() for name in preferred]

    def rank(scan: Scan) -> tuple[int, float, str]:
        name = scan.series.sequence.lower()
        return ranks.index(name) if name in ranks else len(ranks), scan.view.voxel_ml, name

    return min(scans, key=rank)


def align_stacks(scan: Scan, *, voxel_mm: float, register: Register, double: bool) -> None:
    """Correct the motion between a scan's stacks, and view it as their average on an isotropic grid."""
    with scan.attempt("combining its stacks", "leave out the faulty stack, or turn off reconstruct"):
        grid = regrid(scan.view, shape_at(scan.view, voxel_mm))
        if np.prod(grid.shape, dtype=float) > MAX_RECONSTRUCTED_VOXELS:
            raise Refusal(f"at this reconstruction_mm it has over {MAX_RECONSTRUCTED_VOXELS:,} voxels")
        for stack in scan.series.stacks:
            found = register(scan.view, zero_filled(stack), False)
            scan.result.note("reconstruct", found.figures, Grid.of(stack).plane)
            scan.stacks.append((stack, found.transform))
        scan.view = blend(scan.stacks, grid, double=double)


def align(scan: Scan, target: Scan, placed: Sequence[Scan], *, register: Register) -> None:
    """Set a scan's transform; `placed` are the MR scans whose transforms are known, the target first."""
    is_ct = scan.series.kind == "CT"
    supplied = _supplied(scan.series, target.series)
    if supplied is None and is_ct:
        supplied = _through_planning_ct(placed)
    scan.result.note("register", {"supplied": supplied is not None})
    if supplied is not None:
        scan.transform = supplied
        return
    what = f"registration to {target.series.sequence}{', to carry its regions,' * is_ct}"
    with scan.attempt(what, "check that both show the same part of one person, or supply a transform"):
        found = register(target.view, scan.view, is_ct)
        scan.result.note("register", found.figures)
        scan.transform = found.transform


def _supplied(series: Series, target: Series) -> Matrix | None:
    if "target" in series.transforms:
        return series.transforms["target"] @ inverse(target.transforms.get("target", UNMOVED))
    if "planning_ct" in series.transforms and "planning_ct" in target.transforms:
        transform = series.transforms["planning_ct"] @ inverse(target.transforms["planning_ct"])
        # One matrix for a whole frame of reference says nothing of the motion between its series.
        return None if np.allclose(transform, UNMOVED, atol=1e-6) else transform
    return None


def _through_planning_ct(placed: Sequence[Scan]) -> Matrix | None:
    for scan in placed:
        if "planning_ct" in scan.series.transforms:
            return inverse(scan.series.transforms["planning_ct"]) @ scan.transform
    return None
