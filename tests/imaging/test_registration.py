import numpy as np
import pytest

from radlake.errors import Refusal
from radlake.imaging.registration import register
from radlake.imaging.similarity import Similarity
from radlake.imaging.volume import Volume
from tests.imaging import heads, phantom

HALF_VOXEL_MM = 1.25


@pytest.fixture(scope="module")
def target():
    return phantom.scan("T1wce")


def test_the_gradient_matches_finite_differences(target):
    fixed, moving = (each.with_array(each.array / 1300) for each in (target, phantom.scan("T2w")))
    measure = Similarity(fixed, moving, phantom.brain().array, count=3000, seed=0)
    at = heads.random_move(np.random.default_rng(0), 2, 2)
    expected = np.zeros((3, 4))
    for cell in np.ndindex(3, 4):
        step = np.zeros((4, 4))
        step[cell] = 1e-7
        expected[cell] = (measure(at + step).information - measure(at - step).information) / 2e-7
    np.testing.assert_allclose(measure(at).gradient, expected, rtol=0.01, atol=1e-3)


@pytest.mark.parametrize("sequence", ["T2w", "CT"])
def test_a_known_move_is_recovered_and_repeatable(target, sequence):
    move = heads.random_move(np.random.default_rng(1), 15, 20)
    moving = phantom.scan(sequence, phantom.grid((2, 2, 4)), move)
    found, again = (register(target, moving, moving_is_ct=sequence == "CT") for _ in range(2))
    assert heads.error_mm(found.transform, move, heads.points_in(phantom.brain())) < HALF_VOXEL_MM
    np.testing.assert_array_equal(found.transform, again.transform)


def test_a_head_is_found_in_a_distant_ct_that_includes_the_trunk(target):
    ct = phantom.scan("CT", phantom.grid((3, 3, 3), (400, 260, 190)))
    trunk = np.full((100, *ct.array.shape[1:]), -1000, np.float32)
    trunk[:70, 10:-10, 5:-5], trunk[70:, 25:-25, 48:-48] = 30, 40
    origin = (*ct.origin_mm[:2], ct.origin_mm[2] - 300)
    move = heads.random_move(np.random.default_rng(2), 12, 900)
    body = heads.carried(Volume(np.concatenate([trunk, ct.array]), ct.spacing_mm, origin), move)
    found = register(target, body, moving_is_ct=True)
    assert heads.error_mm(found.transform, move, heads.points_in(phantom.brain())) < HALF_VOXEL_MM


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda array: np.random.default_rng(0).random(array.shape), "no distinct match"),
        (lambda array: array[:, :, ::-1][:, ::-1][::-1], "no distinct match|mm apart"),
        (lambda array: np.full_like(array, 7), "blank"),
    ],
    ids=["noise", "mirrored", "blank"],
)
def test_an_image_that_cannot_match_is_refused(target, spoil, message):
    with pytest.raises(Refusal, match=message):
        register(target, target.with_array(spoil(target.array)))


@pytest.mark.parametrize("other", ["brain1", "brain2"])
def test_another_persons_head_is_refused(data, other):
    with pytest.raises(Refusal, match="no distinct match"):
        register(heads.patient01(data, "T1W"), heads.read(data / f"pyradiomics/{other}_image.nrrd"))


@pytest.mark.slow
def test_moves_of_15_degrees_and_20_mm_are_recovered_within_1_mm(data):
    random = np.random.default_rng(7)
    target = heads.patient07(data, "T1POST")
    images = {name: heads.patient07(data, name) for name in ("T1", "T2", "FLAIR")}
    images["CT"] = heads.ct_like(images["T1"], random)
    errors = []
    for name in [*images] * 5:
        move = heads.random_move(random, 15, 20)
        moving = heads.rescanned(images[name], move, outside=-1000 if name == "CT" else 0)
        try:
            found = register(target, moving, moving_is_ct=name == "CT")
        except Refusal:
            continue
        errors.append(heads.error_mm(found.transform, move, heads.points_in(target)))
    print(f"{len(errors)} of 20 accepted; largest error {max(errors):.2f} mm")
    assert len(errors) >= 19
    assert max(errors) < 1
