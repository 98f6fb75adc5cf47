"""Random damage to any kind of file must end as a row of the account, never as a failed run."""

import random
from pathlib import Path

import numpy as np
import pytest

from tests.ingest.harness import Site, box, noise, same
from tests.synthetic_dicom import write_registration, write_rtstruct, write_seg, write_series

IMAGE = noise(shape=(3, 6, 6))
MASK = box(IMAGE, z=(0, 3), y=(1, 4), x=(1, 4))
VALUES = [b"nan ", b"inf ", b"1e99", b"-1  ", b"0   ", b"\\\\\\\\", b"\xff\xff\xff\xff", b"\0\0\0\0"]


def damage(path, rng):
    data = bytearray(path.read_bytes())
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) - 4)
        data[at : at + 4] = rng.choice([*VALUES, rng.randbytes(4)])
    path.write_bytes(data)


def deliver(folder, subject):
    ct = write_series(
        folder / "ct", IMAGE, subject=subject, modality="CT", SeriesNumber=1, RescaleSlope="1.00"
    )
    mr = write_series(
        folder / "mr", IMAGE, subject=subject, SeriesDescription="t1", MagneticFieldStrength=1.5
    )
    write_rtstruct(folder / "rs", ct, {"GTV": MASK}), write_seg(folder / "seg", mr, {"GTV": MASK})
    write_registration(folder / "reg", fixed=ct, moving=mr, matrix=np.eye(4))


@pytest.mark.slow
@pytest.mark.parametrize("resample", [False, True])
def test_damaged_dicom(tmp_path, resample):
    site, rng = Site(tmp_path), random.Random(resample)
    for number in range(150):
        deliver(site.folder / f"P{number:03}", f"P{number:03}")
    for path in sorted(site.folder.rglob("*")):
        if path.is_file() and "P000" not in path.parts and rng.random() < (0.15 if path.suffix else 0.8):
            damage(path, rng)
    assert same(site.run(resample_slices=resample).masks()["P000/T1w"], MASK)
    assert site.says("refused", "corrupt")
    assert site.run().last.tasks_run == 0


@pytest.mark.slow
def test_damaged_image_files(tmp_path):
    site, rng = Site(tmp_path), random.Random(0)
    for number in range(150):
        suffix = [".nii", ".nii", ".nii.gz", ".nrrd", ".mha"][number % 5]
        files = [site.write(f"P{number}/{name}{suffix}", one) for name, one in (("t1", IMAGE), ("seg", MASK))]
        if number:
            damage(Path(rng.choice(files)), rng)
    assert same(
        site.run(images="{subject}/t1.*", masks="{subject}/seg.*", sequence="T1w").masks()["P0/T1w"], MASK
    )
    assert len({row["item"] for row in site.rows("deliveries") if row["stage"] == "images"}) == 300
    assert site.run().last.tasks_run == 0
