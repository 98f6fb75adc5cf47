"""Brain extraction by the user's own installation of HD-BET 2 (Isensee et al., 2019).

`brain_extraction: hd-bet` calls version 2 of the `hd-bet` command, without test-time augmentation. Install it
on every worker's `PATH` and run it once, since it downloads its weights on first use. If it is missing or
fails, the run stops. The call follows the options of hd-bet 2.0.1 and is tested against a stand-in command
only, not against HD-BET itself.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from radlake.errors import RadlakeError
from radlake.imaging.geometry import align_mask
from radlake.imaging.resampling import reorient
from radlake.imaging.volume import Volume


def find_hd_bet() -> str:
    """Return the path of the command.

    Raises:
        RadlakeError: It is not installed.
    """
    if command := shutil.which("hd-bet"):
        return command
    raise RadlakeError(
        "preprocessing.brain_extraction is hd-bet, but there is no hd-bet command on the PATH; "
        "run 'pip install hd-bet' on every machine, or set brain_extraction: true"
    )


def run_hd_bet(image: Volume, *, device: str) -> Volume:
    """Return HD-BET's brain mask on the image's grid.

    Raises:
        RadlakeError: The command failed. That says nothing about the scan, so it is not a refusal.
    """
    with tempfile.TemporaryDirectory() as folder:
        head, brain, mask = (Path(folder, f"{name}.nii.gz") for name in ("head", "brain", "brain_bet"))
        sitk.WriteImage(reorient(image, "RAS").to_sitk(), head)
        options = ["-device", device, "--disable_tta", "--save_bet_mask", "--no_bet_image"]
        command = [find_hd_bet(), "-i", str(head), "-o", str(brain), *options]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode or not mask.exists():
            raise RadlakeError(f"hd-bet made no mask; check that version 2 runs here: {done.stderr[-500:]}")
        found = Volume.from_sitk(sitk.ReadImage(mask))
    return align_mask(found.with_array((found.array > 0).astype(np.uint8)), image)
