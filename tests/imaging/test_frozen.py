"""With `n4: simpleitk`, the steps' keys and the voxels are those of release 0.2.0."""

import numpy as np
import pytest

from radlake.imaging import steps
from radlake.imaging.options import Preprocessing
from radlake.imaging.series import Series
from radlake.imaging.visit import preprocess_visit
from radlake.keys import digest
from radlake.options import format_1_defaults
from tests import released
from tests.imaging import heads, phantom
from tests.imaging.recorded_visit import EVERY_STEP, record_in


def test_settings_that_release_0_2_0_stored_keep_its_n4():
    stored = Preprocessing.model_validate(
        {"bias_correction": True}, context={"defaults": format_1_defaults()}
    )
    today = Preprocessing(bias_correction=True)
    assert (stored.n4, today.n4) == ("simpleitk", "radlake")
    assert "n4" not in stored.key_fields()
    assert digest(stored) != digest(today)


@pytest.mark.parametrize(("n4", "added"), [("simpleitk", ()), ("radlake", ("radlake",))])
def test_only_radlakes_n4_adds_to_the_arguments_that_steps_are_stored_by(n4, added):
    head, given = phantom.scan("T1w", phantom.grid((5, 5, 5))), {}

    def run(step, *arguments):
        given[step] = arguments
        return steps.Outcome(volumes=(head,))

    settings = Preprocessing(bias_correction=True, reconstruct=True, reconstruction_mm=5, n4=n4)
    preprocess_visit([Series("T1w", head, stacks=[head])], settings, run=run)
    assert given[steps.bias_field][3:] == given[steps.final_image][4:] == added
    assert given[steps.registration][4:] == added


@pytest.mark.slow
@pytest.mark.skipif(not released.is_available(), reason="this clone lacks the release's commit")
def test_a_real_visit_gives_the_very_steps_and_voxels_of_release_0_2_0(data):
    t1, t2, flair = (heads.patient01(data, name) for name in ("T1W", "T2W", "FLAIR"))
    lesions = {"lesions": heads.patient01_mask(data, "gt", "FLAIR")}
    further = heads.carried(t2, heads.random_move(np.random.default_rng(0), 3, 3))
    series = [Series("T1w", t1), Series("T2w", t2, stacks=[further]), Series("FLAIR", flair, regions=lesions)]
    with released.checkout() as tree:
        then = record_in(tree, series, EVERY_STEP)
    now = record_in(released.TODAY, series, EVERY_STEP | {"n4": "simpleitk"})
    assert len({name for name, *_ in then["steps"]}) == 4
    assert (now["steps"], now["scans"]) == (then["steps"], then["scans"])
