import sys

import av
import numpy as np
import pytest
import tifffile
from PIL import Image

import unmar
from benchmarks.common import peak_bytes
from benchmarks.scoring import f_measure
from benchmarks.video_cases import pooled_f, relit
from unmar._imaging.media.frames import Clip, open_clip
from unmar._imaging.media.movies import Movie
from unmar._imaging.media.pixels import Frame
from unmar._imaging.stream import Settings, separate_frames
from unmar.datasets import make_scene


@pytest.fixture(scope="module")
def scene():
    return make_scene(40, 61, 83, n_objects=2, object_size=0.3)


def write_movie(path, frames, times):
    movie = Movie(path, frames[0].shape, 10)
    for frame, time in zip(frames, times, strict=True):
        movie.add(frame, time)
    movie.close()


def test_a_moving_square_is_in_the_masks():
    frames, truth = np.full((30, 40, 50), 100, np.uint8), np.zeros((30, 40, 50), bool)
    for t in range(30):
        truth[t, 10:20, t : t + 10] = True
    frames[truth] = 255
    result = unmar.separate(frames)
    assert f_measure(result.masks, truth) > 0.95
    np.testing.assert_allclose(result.background, 100, atol=0.5)
    np.testing.assert_allclose(result.background + result.foreground, frames, atol=1e-3)
    frames[0] = 0
    with pytest.raises(unmar.InputError, match="changed"):
        unmar.Separation.foreground.func(result)


def test_a_tiny_foreground_is_found_under_changing_light():
    scene = make_scene(30, n_objects=2, object_size=0.085, random_state=5)
    result = unmar.separate(scene.frames)
    assert scene.masks.mean() < 0.004
    assert f_measure(result.masks, scene.masks) >= 0.85
    assert np.abs(result.background - scene.background).mean() < 1


@pytest.mark.parametrize("noise_std", [0, 2, 15])
def test_an_empty_scene_has_empty_masks(noise_std):
    assert not unmar.separate(
        make_scene(40, 60, 80, n_objects=0, noise_std=noise_std).frames
    ).masks.any()


@pytest.mark.parametrize("level", [0, 7])
def test_blank_frames_are_their_own_background(level):
    for kind in "video", "stack":
        result = unmar.separate(np.full((3, 5, 4), level, np.uint8), kind=kind)
        np.testing.assert_allclose(result.background, level, atol=0.05)
        assert not result.masks.any()


def test_windows_leave_no_seam_and_lose_no_frame(monkeypatch):
    monkeypatch.setattr("unmar._imaging.stream._WINDOW_FRAMES", 40)
    for length in 40, 41, 42, 80:
        scene = make_scene(length, 48, 64, n_objects=1, object_size=0.3)
        result = unmar.separate(scene.frames)
        np.testing.assert_allclose(result.times, np.arange(length) / 10)
        assert np.abs(result.background - scene.background).mean(axis=(1, 2, 3)).max() < 1.5
        assert f_measure(result.masks, scene.masks) > 0.85


def test_memory_does_not_grow_with_the_length(scene, monkeypatch):
    monkeypatch.setattr("unmar._imaging.stream._WINDOW_FRAMES", 24)

    def peak(length):
        clip = Clip(
            "loop", lambda: (Frame(scene.frames[i % 40].copy(), i) for i in range(length)), True
        )
        return peak_bytes(lambda: sum(1 for _ in separate_frames(clip, Settings("video"))))

    assert peak(60) * 1.1 > peak(130)


def test_large_frames_get_masks_and_a_background_at_full_size():
    scene = make_scene(8, 333, 445, n_objects=2)
    result = unmar.separate(scene.frames)
    assert f_measure(result.masks, scene.masks) > 0.9
    assert np.abs(result.background - scene.background).mean() < 1.5


def test_folders_tiffs_and_sixteen_bits_agree_with_the_array(scene, tmp_path):
    deep = scene.frames.sum(axis=3, dtype=np.uint16) * 70
    for number, frame in enumerate(deep):
        Image.fromarray(frame).save(tmp_path / f"f{number}.png")
    masks = unmar.separate(deep).masks
    assert f_measure(masks, scene.masks) > 0.85
    assert np.array_equal(unmar.separate(tmp_path).masks, masks)
    tifffile.imwrite(tmp_path / "stack.tif", deep)
    assert np.array_equal(unmar.separate(tmp_path / "stack.tif").masks, masks)


def test_timestamps_range_scale_and_rotation(scene, tmp_path):
    times = np.cumsum(np.tile([0.1, 0.2], 20)) - 0.1
    write_movie(tmp_path / "a.mp4", scene.frames, times)
    result = unmar.separate(tmp_path / "a.mp4", start=1, stop=4, scale=0.5)
    np.testing.assert_allclose(result.times, times[(times > 0.999) & (times < 3.999)], atol=2e-3)
    assert result.masks.shape[1:] == (31, 42)
    # Turn the track's display matrix a quarter clockwise, as a phone held upright does.
    data, one = bytearray((tmp_path / "a.mp4").read_bytes()), 1 << 16
    start = data.index(b"tkhd") + 44
    data[start : start + 20] = np.array([0, one, 0, -one, 0], ">i4").tobytes()
    (tmp_path / "b.mp4").write_bytes(data)
    plain, turned = (
        next(open_clip(tmp_path / name).frames()).pixels for name in ("a.mp4", "b.mp4")
    )
    assert np.array_equal(turned, np.rot90(plain, -1))


def test_a_truncated_video_keeps_what_could_be_read(scene, tmp_path):
    with av.open(str(tmp_path / "a.avi"), "w") as file:
        stream = file.add_stream("mpeg4", rate=10, width=82, height=60, gop_size=1)
        for frame in scene.frames[:, :60, :82]:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame))))
        file.mux(stream.encode())
    data = (tmp_path / "a.avi").read_bytes()
    (tmp_path / "cut.avi").write_bytes(data[: len(data) * 3 // 4])
    with pytest.warns(unmar.DataWarning, match="cut short"):
        assert 10 < len(unmar.separate(tmp_path / "cut.avi").masks) < 35
    (tmp_path / "junk.mp4").write_bytes(b"junk" * 100)
    with pytest.raises(unmar.InputError, match="cannot be read"):
        unmar.separate(tmp_path / "junk.mp4")


def test_without_pyav_the_way_to_install_it_is_given(tmp_path, monkeypatch):
    (tmp_path / "a.mp4").write_bytes(b"x")
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(unmar.InputError, match="pip install av"):
        unmar.separate(tmp_path / "a.mp4")


@pytest.mark.parametrize(
    ("name", "way", "least"),
    [
        ("highway", "lamp", 0.94),
        ("ibm_test2", "drift and shade", 0.92),
        ("ca_vignal", None, 0.75),
    ],
)
def test_masks_of_labelled_clips(real, name, way, least):
    with np.load(real(f"video/{name}.npz")) as clip:
        step = len(clip["masks"]) // 80
        frames, labels = relit(clip["frames"][::step], way), clip["masks"][::step]
    assert pooled_f(unmar.separate(frames).masks, labels) >= least
