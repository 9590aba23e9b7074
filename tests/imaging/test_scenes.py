"""Scenes that defeat a median, and the options of `separate`."""

import pickle

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from sklearn.metrics import roc_auc_score

import unmar
from benchmarks.scoring import f_measure
from benchmarks.video_cases import upset
from unmar.datasets import make_scene


@pytest.fixture(scope="module")
def scene():
    return make_scene(30, 48, 64, n_objects=2, object_size=0.3)


def ground(count=60, shape=(60, 80)):
    rng = np.random.default_rng(0)
    texture = 125 + 100 * gaussian_filter(rng.normal(size=shape), 1)
    return texture + rng.normal(0, 2, (count, *shape))


def test_an_object_over_half_of_one_frame_is_no_change_of_light():
    frames = ground().astype(np.uint8)
    frames[30, :, :40] = 0
    truth = np.zeros(frames.shape, bool)
    truth[30, :, :40] = True
    assert f_measure(unmar.separate(frames).masks, truth) > 0.95


def test_a_crowd_that_hides_the_ground_most_of_the_time():
    frames, rng = ground(80), np.random.default_rng(1)
    truth = np.zeros(frames.shape, bool)
    for _ in range(16):
        coat, start = rng.choice([30, 225]) + rng.normal(0, 8, (28, 16)), rng.integers(80)
        top, speed = rng.choice([2, 30]), rng.choice([-3, -2, -1, 1, 2, 3])
        for t in range(8, 80):
            place = t, np.arange(top, top + 28)[:, None], (start + speed * t + np.arange(16)) % 80
            frames[place], truth[place] = coat, True
    assert truth.mean() > 0.55
    assert f_measure(unmar.separate(frames.astype(np.uint8)).masks, truth) > 0.93


def test_a_faint_spot_in_quiet_sixteen_bits():
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:64, :128]
    spot = np.array([np.exp(-((y - 32) ** 2 + (x - 10 - 2.5 * t) ** 2) / 32) for t in range(40)])
    frames = rng.uniform(500, 9000, (64, 128)) + rng.normal(0, 5, spot.shape) + 500 * spot
    masks = unmar.separate(frames.astype(np.uint16)).masks
    assert masks[spot > 0.5].all()
    assert not masks[spot < 1e-3].any()


def test_a_shaking_camera_is_steadied():
    frames, truth = ground(40, (70, 90)), np.zeros((40, 70, 90), bool)
    for t in range(40):
        truth[t, 25:45, 2 * t : 2 * t + 12] = True
    frames[truth] = 250
    shifts = np.random.default_rng(0).integers(2, 9, (40, 2))
    frames, truth = (
        np.array([one[i : i + 60, j : j + 80] for one, (i, j) in zip(clip, shifts, strict=True)])
        for clip in (frames.astype(np.uint8), truth)
    )
    assert f_measure(unmar.separate(frames).masks, truth) > 0.9


def crossed(frames, level):
    """A square crosses the frames. Returns them in 8 bits, and its masks."""
    truth = np.zeros(frames.shape, bool)
    for t in range(len(frames)):
        truth[t, 25:45, 2 * t : 2 * t + 18] = True
    return np.where(truth, level, frames).clip(0, 255).astype(np.uint8), truth


@pytest.mark.parametrize("way", ["bump", "drift", "roll of 3 degrees"])
def test_a_bump_a_drift_and_a_roll_are_undone(way):
    frames, truth = upset(*crossed(ground(30, (80, 100)), 250), way)
    result = unmar.separate(frames)
    assert f_measure(result.masks, truth) > 0.93
    assert np.median(np.abs(result.foreground[~truth])) < 4


def test_fit_falls_when_edges_are_masked(monkeypatch):
    monkeypatch.setattr("unmar._imaging.motion._CURED", 0)
    street = np.full((30, 80, 100), 100.0)
    street[:, :, np.arange(100) % 32 < 8] = 180
    frames, truth = upset(*crossed(street + ground(30, (80, 100)) / 30, 20), "bump")
    with pytest.warns(unmar.DataWarning, match="camera moves"):
        assert f_measure(unmar.separate(frames).masks, truth) < 0.7


def test_one_object_on_bare_ground_is_not_the_camera():
    frames, truth = crossed(np.full((30, 70, 80), 100), 200)
    assert f_measure(unmar.separate(frames).masks, truth) > 0.99


def test_a_large_object_no_stronger_than_the_noise_is_found(recwarn):
    frames, truth = crossed(np.full((30, 70, 80), 100.0), 120)
    noisy = frames + np.random.default_rng(0).normal(0, 20, frames.shape)
    assert f_measure(unmar.separate(noisy).masks, truth) > 0.7
    assert not recwarn


def test_foam_is_no_object_on_water_that_foams_elsewhere():
    rng = np.random.default_rng(0)
    water = 130 + 90 * gaussian_filter(rng.normal(size=(30, 96, 96)), (0.7, 2, 4))
    foam = 175 + 90 * gaussian_filter(rng.normal(size=water.shape), (0.7, 1, 2))
    for t in range(30):
        reach = 75 if t % 10 == 5 else 20
        water[t, :reach] = foam[t, :reach]
    frames, truth = crossed(water, 30)
    assert f_measure(unmar.separate(frames).masks, truth) > 0.85


def test_what_parks_stays_found_in_later_windows_and_leaves_no_ghost(monkeypatch):
    monkeypatch.setattr("unmar._imaging.stream._WINDOW_FRAMES", 30)
    frames = ground(110, (40, 50)).astype(np.uint8)
    frames[20:95, 10:25, 15:30] = 240
    assert f_measure(unmar.separate(frames).masks, frames == 240) > 0.95


def test_a_moving_camera_is_a_poor_fit_and_warns(scene):
    wide = 125 + 400 * gaussian_filter(np.random.default_rng(0).normal(size=(48, 300)), 2)
    frames = np.array([wide[:, 6 * t : 6 * t + 64] for t in range(30)]).clip(0, 255)
    with pytest.warns(unmar.DataWarning, match="explains"):
        assert unmar.separate(frames.astype(np.uint8), kind="video").fit < 0.7
    assert unmar.separate(scene.frames).fit > 0.95


def test_sensitivity_scales_the_evidence_and_region_limits_it(scene):
    usual, keen = (unmar.separate(scene.frames, sensitivity=value) for value in (1, 2))
    np.testing.assert_allclose(keen.evidence, 2 * usual.evidence, rtol=1e-5)
    assert roc_auc_score(scene.masks.ravel(), usual.evidence.ravel()) > 0.98
    region = np.broadcast_to(np.arange(64) < 32, (48, 64))
    masks = unmar.separate(scene.frames, region=region).masks
    assert not masks[:, ~region].any()
    assert f_measure(masks, scene.masks & region) > 0.85


def test_a_known_background_shows_what_never_moves():
    frames = ground(21).astype(np.uint8)
    frames[1:, 20:40, 30:50] = 10
    assert not unmar.separate(frames[1:]).masks.any()
    assert f_measure(unmar.separate(frames[1:], background=frames[0]).masks, frames[1:] == 10) > 0.9


def test_missing_pixels_are_never_masked_and_get_a_background(scene):
    frames = scene.frames.astype(np.float32)
    lost = np.random.default_rng(0).random(scene.masks.shape) < 0.05
    frames[lost] = np.nan
    result = unmar.separate(frames)
    assert not result.masks[lost].any()
    assert f_measure(result.masks, scene.masks & ~lost) > 0.85
    assert np.abs(result.background - scene.background)[lost].mean() < 2


def test_an_iterator_gives_what_the_array_gives(scene):
    whole, seen = unmar.separate(scene.frames), []
    assert np.array_equal(unmar.separate(iter(scene.frames)).foreground, whole.foreground)
    live = unmar.separate(iter(scene.frames), callback=lambda *parts: seen.append(parts[3]))
    assert np.array_equal(seen, whole.masks)
    assert np.array_equal(live.activity, whole.activity)
    with pytest.raises(unmar.InputError, match="not kept"):
        unmar.Separation.masks.func(live)


@pytest.mark.parametrize("form", [np.array, iter, "file"])
def test_a_separation_can_be_pickled(scene, form, tmp_path):
    np.save(tmp_path / "a.npy", scene.frames)
    result = unmar.separate(tmp_path / "a.npy" if form == "file" else form(scene.frames))
    copy = pickle.loads(pickle.dumps(result))
    assert np.array_equal(copy.foreground, result.foreground)
    assert np.array_equal(copy.masks, result.masks)


@pytest.mark.parametrize("shape", [(50, 60), (50, 60, 3)])
def test_one_photograph_is_pointed_to_restore(shape):
    with pytest.raises(unmar.InputError, match="restore"):
        unmar.separate(np.zeros(shape, np.uint8))
