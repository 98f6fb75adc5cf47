"""A synthetic head with a tumour, defined everywhere so that it can be scanned on any grid, in any pose."""

import numpy as np

from radlake.imaging.volume import Volume

AIR, SCALP, BONE, CSF, GREY, WHITE, TUMOUR = range(7)
SIGNAL = {
    "T1w": [0, 1100, 60, 200, 560, 750, 450],
    "T1wce": [0, 1150, 60, 200, 580, 750, 1000],
    "T2w": [0, 600, 50, 1100, 620, 480, 900],
    "FLAIR": [0, 700, 50, 120, 680, 560, 950],
    "CT": [-1000, -40, 1100, 5, 38, 28, 50],
}
TUMOUR_CENTRE_MM = np.array([24.0, -16.0, 14.0])
STILL = np.eye(4)


def grid(spacing_mm=(2.5, 2.5, 2.5), extent_mm=(200, 230, 190)):
    size = np.round(np.divide(extent_mm, spacing_mm)).astype(int)
    origin = -(size - 1) * np.array(spacing_mm) / 2
    return Volume(np.zeros(size[::-1], np.uint8), tuple(map(float, spacing_mm)), tuple(origin.tolist()))


def labels(on, move=STILL, offset=(0.0, 0.0, 0.0)):
    """The tissue at each voxel of an axial grid, once `move` has taken the head's points elsewhere."""
    z, y, x = (
        (on.origin_mm[axis] + (index + offset[axis]) * on.spacing_mm[axis]).astype(np.float32)
        for axis, index in zip((2, 1, 0), np.indices(on.array.shape, sparse=True), strict=True)
    )
    x, y, z = (a * x + b * y + c * z + d for a, b, c, d in np.linalg.inv(move)[:3].astype(np.float32))
    depth = 66 * (1 - np.sqrt((x / 66) ** 2 + (y / 82) ** 2 + (z / 58) ** 2)) + 4 * np.sin(y / 19) * np.cos(
        z / 17
    )
    folds = np.sin(x / 6 + y / 17) * np.sin(y / 7 + z / 13) * np.sin(z / 6 + 1)
    ventricles = ((np.abs(x) - 10) / 6) ** 2 + (y / 26) ** 2 + ((z - 4) / 9) ** 2 < 1
    tumour = sum((axis - at) ** 2 for axis, at in zip((x, y, z), TUMOUR_CENTRE_MM, strict=True)) < 15**2
    layers = [
        tumour,
        ventricles,
        depth > 9 + 14 * folds * (depth > 3),
        depth > 0,
        depth > -2,
        depth > -8,
        depth > -15,
    ]
    return np.select(layers, [TUMOUR, CSF, WHITE, GREY, CSF, BONE, SCALP], AIR)


def scan(sequence, on=None, move=STILL):
    """Image the head, with partial volume across the slices and a little noise."""
    on = on or grid()
    offsets = [[-0.3, 0.3, -0.3], [0, 0, 0], [0.3, -0.3, 0.3]]
    signal = np.mean([np.take(SIGNAL[sequence], labels(on, move, offset)) for offset in offsets], axis=0)
    noise = np.random.default_rng(len(sequence)).normal(0, 4 if sequence == "CT" else 12, signal.shape)
    voxels = signal + noise if sequence == "CT" else np.abs(signal + noise)
    return on.with_array(voxels.astype(np.float32))


def mask(tissues, on=None, move=STILL):
    on = on or grid()
    return on.with_array(np.isin(labels(on, move), tissues).astype(np.uint8))


def brain(on=None, move=STILL):
    return mask([CSF, GREY, WHITE, TUMOUR], on, move)


def tumour(on=None, move=STILL):
    return mask([TUMOUR], on, move)
