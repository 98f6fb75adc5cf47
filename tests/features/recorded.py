"""PyRadiomics' answers on the tests' synthetic images, stored so that parity is tested without it.

Each test module has one file in `pyradiomics_values/`. It holds the values in single precision, and under
`provenance` the versions that gave them. To record a module again, delete its file and run

    RADLAKE_RECORD=1 pytest tests/features/test_MODULE.py

with PyRadiomics installed. `test_patterns.py` also needs trimesh and a SciPy older than 1.17.
"""

import os
import platform
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from radlake.keys import digest

FOLDER = Path(__file__).parent / "pyradiomics_values"
PACKAGES = ("pyradiomics", "SimpleITK", "numpy", "scipy", "PyWavelets", "scikit-image", "trimesh")


def fingerprint(image):
    """Identify a synthetic image, to fewer digits than machines differ in."""
    voxels = sitk.GetArrayFromImage(image).astype(np.float64).ravel()
    numbers = (voxels.sum(), voxels @ np.arange(len(voxels)), *image.GetSpacing(), *image.GetOrigin())
    return image.GetSize(), image.GetPixelIDValue(), [f"{number:.5g}" for number in numbers]


def recorded(question, ask):
    """Return the stored answer, a flat array for each name. While recording, `ask()` gives it."""
    file = FOLDER / Path(os.environ["PYTEST_CURRENT_TEST"].partition("::")[0]).with_suffix(".npz").name
    answers, key = _read(file), digest(question)[:12]
    if os.environ.get("RADLAKE_RECORD"):
        answers[key] = {name: np.ravel(values).astype(np.float32) for name, values in ask().items()}
        _write(file, answers)
    if key not in answers:
        pytest.fail(f"{file.name} has no PyRadiomics values for this case; run it once with RADLAKE_RECORD=1")
    return {name: values.astype(np.float64) for name, values in answers[key].items()}


@cache
def _read(file):
    answers = {}
    if file.exists():
        with np.load(file) as stored:
            keys, names, values = (stored[name] for name in ("keys", "names", "values"))
            key_steps, name_steps, sizes = stored["entries"]
        parts = np.split(values, sizes.cumsum()[:-1])
        for key, name, part in zip(keys[key_steps.cumsum()], names[name_steps.cumsum()], parts, strict=True):
            answers.setdefault(key.decode(), {})[name.decode()] = part
    return answers


def _write(file, answers):
    """List each key and name once. An entry is the step to its key, the step to its name, and its size."""
    names, entries = {}, []
    for number, answer in enumerate(answers.values()):
        entries += [(number, names.setdefault(name, len(names)), len(each)) for name, each in answer.items()]
    entries = np.transpose(entries).astype(np.int32)
    entries[:2] = np.diff(entries[:2], prepend=0)
    values = np.concatenate([each for answer in answers.values() for each in answer.values()])
    file.parent.mkdir(exist_ok=True)
    np.savez_compressed(
        file,
        keys=np.array([*answers], "S"),
        names=np.array([*names], "S"),
        entries=np.ascontiguousarray(entries),
        values=values,
        provenance=_provenance(),
    )


@cache
def _provenance():
    installed = {each.name.lower(): each.version for each in list(metadata.distributions())[::-1]}
    versions = [f"{name} {installed[name.lower()]}" for name in PACKAGES if name.lower() in installed]
    return ", ".join(
        [*versions, f"Python {platform.python_version()}", platform.system(), platform.machine()]
    )
