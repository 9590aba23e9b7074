"""Repair of one image, against the picture before it was spoilt."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter, median_filter

import unmar
from benchmarks.image_cases import FAULTS, cover_of, covered, page, psnr, spoilt, star_field
from unmar._imaging.patches import predict
from unmar._linalg.conditional import conditional


@pytest.fixture(scope="module")
def picture():
    """Smooth shading, an edge and a camera's noise."""
    rng = np.random.default_rng(0)
    shading = 400 * gaussian_filter(rng.normal(size=(90, 110)), 6)
    edge = 50 * (np.add.outer(np.arange(90), np.arange(110)) > 100)
    return (100 + shading + edge + rng.normal(0, 1.5, edge.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_removed_better_than_by_a_median(picture, fault):
    damaged = spoilt(picture, fault)
    drawn = fault in ("scratches", "text")
    result = unmar.restore(damaged, defects="scratches" if drawn else "pixels")
    assert psnr(result.image, picture) > psnr(median_filter(damaged, 3), picture) + 3
    assert result.mask[np.abs(damaged - picture.astype(int)) > 40].mean() > 0.98
    assert result.mask[damaged == picture].mean() < 0.005


def test_a_clean_picture_and_a_white_sky_are_left_alone(picture):
    assert unmar.restore(picture).mask.mean() < 0.0005
    sky = np.where(np.arange(90)[:, None] < 30, 255, picture).astype(np.uint8)
    assert (unmar.restore(spoilt(sky, "salt")).image[:25] > 250).mean() > 0.995


@pytest.mark.parametrize(
    "clean", [page(11), page(16, False), 255 - page(24), star_field(1.3), star_field(2.5)]
)
def test_text_and_stars_are_no_errors(clean):
    assert unmar.restore(clean).mask.mean() <= 0.0002


def test_halftones_keep_their_dots(picture):
    assert not unmar.restore(np.indices((60, 60)).sum(axis=0) % 2 * 255).mask.any()
    assert unmar.restore(np.asarray(Image.fromarray(picture).convert("1"))).mask.mean() < 0.02


def test_errors_go_from_among_text_and_stars():
    clean = page(20)
    damaged = spoilt(clean, "salt")
    assert psnr(unmar.restore(damaged).image, clean) > psnr(median_filter(damaged, 3), clean) + 1
    sky = star_field()
    hot = np.random.default_rng(1).random(sky.shape) < 0.002
    mask = unmar.restore(np.where(hot, sky + 20_000, sky)).mask
    assert mask[hot].mean() > 0.9
    assert mask[~hot].mean() < 0.0005


@pytest.mark.parametrize(("mark", "ink"), [("soft scratches", 255), ("dust", 255), ("dust", 0)])
def test_soft_marks_go_only_on_request(picture, mark, ink):
    damaged = covered(picture, cover_of(picture.shape, mark), ink)
    assert unmar.restore(damaged).mask.mean() < 0.001
    mended = unmar.restore(damaged, defects="scratches").image
    assert psnr(mended, picture) > psnr(damaged, picture) + 12


def test_sensitivity_sets_the_bar_for_scratches(picture):
    cover = 0.4 * cover_of(picture.shape, "soft scratches")
    dull, keen = (
        unmar.restore(covered(picture, cover), defects="scratches", sensitivity=value).mask
        for value in (0.5, 3)
    )
    assert not dull.any()
    assert keen[cover > 0.3].mean() > 0.6


def test_bad_columns_and_rows_are_mended_in_their_own_channel(picture):
    clean = np.dstack([picture] * 3) * np.uint16(16)
    damaged = clean.copy()
    damaged[:, 30, 0] += 200
    damaged[:, 70:72, 1] = damaged[40, :, 2] = 1900
    mended = unmar.restore(damaged, defects="scratches").image
    assert np.array_equal(mended[damaged == clean], clean[damaged == clean])
    assert np.abs(mended - clean.astype(int))[damaged != clean].mean() < 40


def test_a_mask_of_any_size_is_filled_whatever_it_hides():
    ramp = np.add.outer(np.arange(260.0), 0.5 * np.arange(230))
    hole = np.zeros(ramp.shape, bool)
    hole[20:240, 15:215] = hole[5, 9] = True
    damaged = np.where(hole, -1e30, ramp)
    damaged[250, 100] = 0
    result = unmar.restore(damaged, mask=hole, sensitivity=0)
    assert np.array_equal(result.mask, hole)
    assert np.abs(result.image - ramp)[hole].mean() < 3
    assert unmar.restore(np.where(hole, np.nan, damaged)).image[250, 100] > 290


def test_the_fused_kernel_gives_the_conditional_of_one_patch():
    rng = np.random.default_rng(0)
    patch, trusted = rng.normal(0, 20, (5, 5)).astype("f4"), rng.random((5, 5)) > 0.3
    covariance = np.cov(rng.normal(0, 20, (25, 60)))
    precision = np.linalg.inv(covariance + np.eye(25) / 12)
    exact = conditional(patch.reshape(1, -1), precision, trusted.reshape(1, -1), np.ones(1))
    found = predict(patch, trusted, covariance)
    np.testing.assert_allclose(found.mean.ravel(), exact.mean[0], atol=0.05)
    scatter = exact.completed.T @ exact.completed + exact.uncertainty
    np.testing.assert_allclose(found.covariance, scatter, atol=1)


@settings(max_examples=12)
@given(
    st.integers(5, 40),
    st.integers(5, 40),
    st.sampled_from([(), (1,), (3,), (4,)]),
    st.sampled_from(["uint8", "uint16", "float32"]),
    st.sampled_from(["pixels", "scratches"]),
)
def test_only_masked_pixels_change_and_the_type_stays(height, width, channels, dtype, defects):
    rng = np.random.default_rng(height)
    image = rng.integers(90, 99, (height, width, *channels))
    image = np.where(rng.random(image.shape) < 0.05, 255, image).astype(dtype)
    before = image.copy()
    result = unmar.restore(image, defects=defects)
    assert np.array_equal(image, before)
    assert (result.image.dtype, result.image.shape) == (image.dtype, image.shape)
    assert np.array_equal(result.image[~result.mask], image[~result.mask])
    np.testing.assert_allclose(result.image + result.errors, image, rtol=1e-6)


def test_hot_pixels_in_sixteen_bits_and_missing_ones(picture):
    clean = picture.astype(np.uint16) * 12 + 500
    hot = clean.copy()
    hot[7::13, 5::11] = 65535
    result = unmar.restore(hot)
    assert np.array_equal(result.mask, hot != clean)
    assert np.abs(result.image - clean.astype(int))[result.mask].mean() < 30
    filled = unmar.restore(np.where(hot != clean, np.nan, clean)).image
    assert np.abs(filled - clean)[result.mask].mean() < 30


def test_tiles_leave_no_seam(picture, monkeypatch):
    damaged = spoilt(picture, "salt")
    whole = psnr(unmar.restore(damaged).image, picture)
    monkeypatch.setattr("unmar._imaging.restore._TILE", 48)
    assert psnr(unmar.restore(damaged).image, picture) > whole - 1


@pytest.mark.parametrize(
    ("image", "options", "words"),
    [
        (np.zeros((3, 40)), {}, "at least 5"),
        (np.zeros((30, 40, 50)), {}, "unmar video"),
        (np.full((9, 9), np.nan), {}, "NaN"),
        (np.zeros((9, 9)), {"mask": np.ones((9, 9))}, "leave some"),
        (np.zeros((9, 9)), {"mask": np.ones((9, 8))}, "height and width"),
        (np.zeros((9, 9)), {"defects": "dust"}, "scratches"),
        (np.zeros((9, 9)), {"sensitivity": -1}, "at least 0"),
    ],
)
def test_what_cannot_be_restored_is_refused(image, options, words):
    with pytest.raises(unmar.InputError, match=words):
        unmar.restore(image, **options)


def test_a_photograph_gains_on_the_median(real):
    clean = np.asarray(Image.open(real("images/camera.png")))[:256, :256]
    damaged = spoilt(clean, "salt")
    assert psnr(unmar.restore(damaged).image, clean) > psnr(median_filter(damaged, 3), clean) + 5
    assert unmar.restore(clean).mask.mean() < 0.0002
