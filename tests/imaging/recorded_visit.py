"""Preprocesses a visit and says what a lake would store of it. Release 0.2.0 can run this file too.

As a program it reads a pickle of the series and the settings, and prints `record` as JSON.
"""

import json
import pickle
import subprocess
import sys
import time

import numpy as np
import SimpleITK as sitk
from threadpoolctl import threadpool_limits

from radlake.imaging.series import Series
from radlake.imaging.visit import preprocess_visit
from radlake.imaging.volume import Volume
from radlake.keys import digest
from radlake.study.preprocessing import Preprocessing
from tests import released
from tests.imaging import phantom

EVERY_STEP = dict.fromkeys(
    ("reorient", "bias_correction", "brain_extraction", "reconstruct", "register"), True
)


def described(value):
    if isinstance(value, Volume):
        return value.content_key()
    if isinstance(value, list | tuple):
        return [described(each) for each in value]
    return value.tolist() if isinstance(value, np.ndarray) else value


def record(series, settings):
    """Return hashes of each step's arguments and outcome and of each scan's volumes, and the CPU seconds."""
    calls = []

    def run(step, *arguments):
        calls.append((step.__name__, arguments, outcome := step(*arguments)))
        return outcome

    began = time.process_time()
    results = preprocess_visit(series, Preprocessing(**settings), run=run)
    seconds = time.process_time() - began
    assert not any(result.refusal for result in results)
    steps = [
        [name, digest(described(given)), digest(described([made.figures, made.volumes, made.transform]))]
        for name, given, made in calls
    ]
    scans = [described([it.image, *it.regions.values(), *it.companions.values()]) for it in results]
    return {"steps": steps, "scans": scans, "seconds": seconds}


def record_in(tree, series, settings):
    """Do the same in a new process with the radlake of a checkout, not counting its compilation."""
    done = subprocess.run(
        [sys.executable, __file__],
        input=pickle.dumps((series, settings)),
        stdout=subprocess.PIPE,
        env=released.environment(tree),
        check=True,
    )
    return json.loads(done.stdout)


def compile_kernels(settings):
    head = phantom.scan("T1w", phantom.grid((4, 4, 4)))
    quick = settings | {"bias_correction": False, "reconstruction_mm": 5}
    thick = phantom.scan("T1w", phantom.grid((4, 4, 10)))
    record([Series("T1w", head, stacks=[thick]), Series("T2w", head)], quick)


if __name__ == "__main__":
    series, settings = pickle.load(sys.stdin.buffer)
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    with threadpool_limits(1):
        compile_kernels(settings)
        print(json.dumps(record(series, settings)))
