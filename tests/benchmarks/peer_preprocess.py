"""antspyx's default N4 and rigid registration. Runs in the peers' environment, called by bench_preprocess."""

import json
import sys
import time
from pathlib import Path

import ants

folder, target, *others = sys.argv[1:]
seconds, corrected = {"n4": 0.0, "register": 0.0}, {}
for name in (target, *others):
    image = ants.image_read(str(Path(folder, f"{name}.nii")))
    start = time.process_time()
    corrected[name] = ants.n4_bias_field_correction(image)
    seconds["n4"] += time.process_time() - start
    ants.image_write(corrected[name], str(Path(folder, f"{name}-corrected.nii")))
for name in others:
    start = time.process_time()
    ants.registration(corrected[target], corrected[name], "Rigid", outprefix=str(Path(folder, f"{name}-")))
    seconds["register"] += time.process_time() - start
print(json.dumps(seconds))
