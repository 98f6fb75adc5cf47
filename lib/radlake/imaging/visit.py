"""Preprocesses the scans of one visit, without Spark.

One task handles the scans of one subject, visit and phase, so nothing is carried from one phase to another.

1. Every volume is reoriented. That is all that happens to CT and PET.
2. Each sequence's further stacks are registered to its main stack.
3. Each MR scan is registered to the target, and so is a CT that has a region some MR scan lacks.
4. The brain is found on the target. Without `register`, it is found on each scan.
5. N4 is fitted to each stack on its own grid, inside the brain if there is a mask.
6. The transforms are composed, and each image is interpolated or reconstructed **once**, straight onto the
   target's grid. The target itself is not interpolated unless it is reconstructed.

Registrations, brain masks, bias fields and images are stored in `volumes` under a key of their inputs, so a
corrected region repeats none of them. Results depend only on the inputs, the settings and the study's `seed`.
The view `prepared` lists the volumes that extraction reads.

What you supply is used in place of what would be computed:

- **Brain mask.** Replaces brain extraction, for the whole visit under `register`. Its volume is not judged.
- **Tissue maps.** Move with their scan, and are lent to the visit's other scans.
- **Transform to `target`.** Replaces that scan's registration. It may be affine. If the target has one too,
  both are taken to start from a common frame.
- **DICOM registration object, or transform to `planning_ct`.** Replaces the registration of the CT. MR series
  that share one matrix are still registered to each other, since the patient may have moved between them.

A scan keeps its own regions, and borrows the rest from the target, another MR scan or the CT, in that order.
Masks are interpolated linearly, at the threshold that keeps their volume. Where a scan does not cover the
target, or is not finite, its voxels are zero and are left out of its brain mask and regions. A region is
refused for a scan when less than 95% of it lies in both that scan and the target.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from radlake.errors import Refusal
from radlake.imaging import steps
from radlake.imaging.agreement import agreement_figure
from radlake.imaging.alignment import Scan, align, align_stacks, choose_target, surviving
from radlake.imaging.carrying import Carrier, limited
from radlake.imaging.field import Array
from radlake.imaging.geometry import Grid
from radlake.imaging.options import Preprocessing
from radlake.imaging.reconstruction import covered_by
from radlake.imaging.remembering import remembering
from radlake.imaging.resampling import UNMOVED, inverse, resample_linear
from radlake.imaging.series import BRAIN_MASK, Prepared, Series, zero_filled
from radlake.imaging.volume import Volume

MIN_COVERAGE = 0.1


def preprocess_visit(
    series: Sequence[Series], settings: Preprocessing, *, seed: int = 0, run: steps.Runner = steps.directly
) -> list[Prepared]:
    """Apply the steps that are turned on to the scans of one visit and phase.

    Scans other than MR are only reoriented; a CT lends its regions when the MR scans are registered.

    Args:
        series: The scans, one per sequence.
        settings: A study's `preprocessing` section.
        seed: Chooses the points that registration samples.
        run: Runs the costly steps; pass another to keep their outcomes.

    Returns:
        One result per series, in order. A scan that failed has a `refusal` and no image.
    """
    scans = [Scan.of(each, reoriented=settings.reorient) for each in series]
    with remembering():
        _Visit(settings, seed, run).prepare(sorted(scans, key=lambda scan: scan.series.sequence))
    return [scan.result for scan in scans]


def _checked(scan: Scan, image: Volume, target: Scan) -> Volume:
    """Note how well a finished image lines up with the target and with its brain mask, and return it."""
    if scan is not target:
        scan.result.note("register", agreement_figure(target.view, image))
    if (brain := scan.result.companions.get(BRAIN_MASK)) is not None:
        volume_ml = np.count_nonzero(brain.array) * brain.voxel_ml
        scan.result.note(BRAIN_MASK, agreement_figure(image, brain) | {"volume_ml": volume_ml})
    return image


@dataclass(frozen=True)
class _Visit:
    settings: Preprocessing
    seed: int
    run: steps.Runner

    @property
    def _n4(self) -> tuple[str, ...]:
        """The last argument of the steps that `n4` affects, unless it is their default."""
        return () if self.settings.n4 == "simpleitk" else (self.settings.n4,)

    def _registration(self, fixed: Volume, moving: Volume, moving_is_ct: bool) -> steps.Outcome:
        return self.run(steps.registration, fixed, moving, moving_is_ct, self.seed, *self._n4)

    def prepare(self, scans: Sequence[Scan]) -> None:
        mr = [scan for scan in scans if scan.series.kind == "MR"]
        for scan in mr:
            if self.settings.reconstruct and scan.series.stacks:
                voxel_mm, double = self.settings.reconstruction_mm, self.settings.n4 == "simpleitk"
                align_stacks(scan, voxel_mm=voxel_mm, register=self._registration, double=double)
        mr = surviving(mr)
        if self.settings.registration and mr:
            self._finish(self._register(mr, [scan for scan in scans if scan.series.kind == "CT"]))
        else:
            for scan in mr:
                self._finish([scan])
        for scan in surviving(scans):
            if scan.series.kind != "MR":
                scan.result.image, scan.result.regions = scan.view, dict(scan.series.regions)
                scan.result.companions = dict(scan.series.companions)

    def _register(self, mr: Sequence[Scan], cts: Sequence[Scan]) -> list[Scan]:
        """Return the scans that could be placed, the target first and any CT last."""
        target = choose_target(mr, self.settings.target)
        placed = [target]
        lending = [ct for ct in cts if any(ct.series.regions.keys() - s.series.regions.keys() for s in mr)]
        for scan in [*mr, *lending]:
            if scan is not target:
                align(scan, target, placed, register=self._registration)
                placed += surviving([scan])
        return placed

    def _finish(self, placed: Sequence[Scan]) -> None:
        """Bring the MR scans among these onto the grid of the first."""
        target = placed[0]
        carrier = Carrier(placed, Grid.of(target.view))
        mr = [scan for scan in placed if scan.series.kind == "MR"]
        found = self._find_brain(target, mr) if BRAIN_MASK not in carrier.companions(target) else {}
        for scan in surviving(mr):
            companions = found | carrier.companions(scan)
            measured = self._measured(scan, carrier.grid)
            log_fields = self._fit_bias(scan, companions.get(BRAIN_MASK)) if surviving([scan]) else []
            if scan.result.refusal is None:
                scan.result.companions = {role: limited(each, measured) for role, each in companions.items()}
                carrier.add_regions(scan, measured)
                image = self._image(scan, log_fields, carrier.grid)
                scan.result.image = self._strip(scan, _checked(scan, image, target))

    def _find_brain(self, target: Scan, mr: Sequence[Scan]) -> dict[str, Volume]:
        settings = self.settings
        if not settings.brain_extraction:
            return {}
        smallest, largest = settings.brain_volume_ml
        remedy = "supply a brain mask, try brain_extraction: hd-bet, or widen brain_volume_ml"
        with target.attempt(f"brain extraction from {target.series.sequence}", remedy):
            device = settings.hd_bet_device if settings.brain_extraction == "hd-bet" else None
            found = self.run(steps.brain_mask, target.view, device)
            target.result.note("brain_extraction", found.figures)
            if not smallest <= (volume_ml := found.figures["volume_ml"]) <= largest:
                raise Refusal(f"it found {volume_ml:.0f} ml, outside {smallest:.0f} to {largest:.0f} ml")
            return {BRAIN_MASK: found.volumes[0]}
        for scan in mr:
            scan.result.refusal = target.result.refusal
        return {}

    def _measured(self, scan: Scan, grid: Grid) -> Array:
        """Mark the voxels of the grid that the scan holds a number for."""
        image = scan.series.image
        measured = covered_by([(each, to @ scan.transform) for each, to in scan.stacks], grid)
        if len(scan.stacks) == 1 and scan.view is not image:
            # A single stack is interpolated with zeros in its gaps, which darken the voxels beside them.
            gaps = image.with_array(~np.isfinite(image.array))
            measured &= resample_linear(gaps, grid, scan.transform).array < 0.01
        if self.settings.registration:
            scan.result.note("register", {"coverage": measured.mean()})
            with scan.attempt("moving it to the target", "check any supplied transform and its direction"):
                if scan.series.transforms and measured.mean() < MIN_COVERAGE:
                    raise Refusal(f"it covers only {measured.mean():.0%} of the target")
        return np.asarray(measured)

    def _fit_bias(self, scan: Scan, brain: Volume | None) -> list[Volume]:
        log_fields: list[Volume] = []
        if self.settings.corrects(scan.series.sequence):
            with scan.attempt("bias correction", "leave this sequence out of bias_correction"):
                for stack, transform in scan.stacks:
                    to_brain = UNMOVED if brain is None else inverse(transform @ scan.transform)
                    found = self.run(steps.bias_field, zero_filled(stack), brain, to_brain, *self._n4)
                    plane = Grid.of(stack).plane if len(scan.stacks) > 1 else None
                    scan.result.note("bias_correction", found.figures, plane)
                    log_fields += found.volumes
        return log_fields

    def _image(self, scan: Scan, log_fields: list[Volume], grid: Grid) -> Volume:
        unmoved = Grid.of(scan.series.image) == grid and np.array_equal(scan.transform, UNMOVED)
        if unmoved and not log_fields and len(scan.stacks) == 1:
            return scan.view
        transforms = [transform @ scan.transform for _, transform in scan.stacks]
        stacks = [stack for stack, _ in scan.stacks]
        made = self.run(steps.final_image, stacks, log_fields, transforms, grid, *self._n4)
        scan.result.note("reconstruct", made.figures)
        return made.volumes[0]

    def _strip(self, scan: Scan, image: Volume) -> Volume:
        brain = scan.result.companions.get(BRAIN_MASK)
        if brain is None or not self.settings.strip_skull:
            return image
        keep = np.logical_or.reduce([mask.array > 0 for mask in (brain, *scan.result.regions.values())])
        return image.with_array(np.where(keep, image.array, 0))
