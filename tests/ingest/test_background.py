"""A mask that lies wholly outside the patient is refused; a dark region inside them is not."""

import numpy as np
import pytest

from radlake.imaging.volume import Volume
from radlake.ingest.background import on_background
from tests.ingest.harness import Site, box

SHAPE = (12, 40, 40)
BODY, OUTSIDE, INSIDE, EDGE = (
    box(Volume(np.zeros(SHAPE)), z=z, y=y, x=x).array.astype(bool)
    for z, y, x in (
        ((0, 12), (12, 32), (12, 32)),
        ((4, 8), (5, 9), (15, 20)),
        ((4, 8), (18, 22), (18, 22)),
        ((4, 8), (9, 13), (15, 20)),
    )
)


def noisy(mean, spread):
    return np.random.default_rng(0).normal(mean, spread, SHAPE)


SCANS = {
    "stripped": (noisy(500, 50), 0),
    "z-scored": (noisy(0, 1), 0),
    "padded": (noisy(40, 20), -1024),
    "CT air": (noisy(40, 20), noisy(-1000, 10)),
    "MR noise": (noisy(500, 50), np.abs(noisy(0, 5) + 1j * noisy(0, 5)[::-1])),
}


@pytest.mark.parametrize("name", SCANS)
def test_only_a_region_outside_the_patient_is_on_background(name):
    image = np.where(BODY, *SCANS[name])
    assert [on_background(image, mask) for mask in (OUTSIDE, INSIDE, EDGE)] == [True, False, False]


@pytest.mark.parametrize("name", ["CT air", "MR noise"])
def test_a_cavity_is_not_background(name):
    assert not on_background(np.where(BODY & ~INSIDE, *SCANS[name]), INSIDE)


@pytest.mark.parametrize("tissue", [noisy(60, 20), noisy(500, 50), np.full(SHAPE, 100.0)])
def test_a_crop_that_holds_only_tissue_has_no_background(tissue):
    assert not on_background(tissue, OUTSIDE)


def test_every_region_is_checked_again_when_its_image_changes(tmp_path):
    site, image = Site(tmp_path), Volume(np.where(BODY, noisy(500, 50), 0))
    for subject, mask in (("in", INSIDE), ("out", OUTSIDE)):
        (
            site.write(f"{subject}/T1w.nii", image),
            site.write(f"{subject}/seg.nii", Volume(mask.astype(np.uint8))),
        )
    assert list(site.run(images="{subject}/{sequence}.nii", masks="{subject}/seg.nii").masks()) == ["in/T1w"]
    assert site.says("refused", "out/seg.nii: .*wholly on the image's empty background")
    site.write("in/T1w.nii", image.with_array(np.roll(image.array, -15, axis=1)))
    (site.folder / "in/seg.nii").unlink()
    assert not site.run().masks()
