import re
from pathlib import Path

import av
import numpy as np
from PIL import Image

import unmar
from unmar.datasets import make_scene


def test_videos_play_and_masks_are_lossless(unmar_cli, no_figures):
    frames = make_scene(20, 45, 61, n_objects=1, object_size=0.3).frames
    np.save("in.npy", frames)
    assert unmar_cli("video", "in.npy", "-o", "out")[0] == 0
    for name in "background", "foreground", "side_by_side":
        with av.open(f"out/{name}.mp4") as file:
            codec = file.streams.video[0].codec_context
            assert (codec.name, codec.pix_fmt, len(list(file.decode(video=0)))) == (
                "h264",
                "yuv420p",
                20,
            )
    assert unmar_cli("video", "in.npy", "-o", "bare", "--masks-only")[0] == 0
    assert [path.name for path in Path("bare").glob("*.[mp]*")] == ["masks.mkv"]
    expected = 255 * unmar.separate(frames).masks
    for folder in "out", "bare":
        with av.open(f"{folder}/masks.mkv") as file:
            masks = np.array([frame.to_ndarray() for frame in file.decode(video=0)])
        assert np.array_equal(masks, expected)
    assert Image.open("out/background.png").size == (61, 45)
    assert "Something moves" in Path("out/report.html").read_text()


def test_a_stack_gives_repaired_images_under_their_own_names(unmar_cli, no_figures):
    rng = np.random.default_rng(0)
    shapes = np.kron(rng.random((3, 6, 6)), np.ones((5, 5)))
    clean = np.tensordot(rng.dirichlet([0.5] * 3, 40), shapes, 1) * 200
    Path("in").mkdir()
    for number, image in enumerate(clean.round().astype(np.uint8)):
        image[number % 25 :, number // 2 :][:4, :4] = 255
        Image.fromarray(image).save(f"in/view{number}.pgm")
    assert unmar_cli("video", "in", "-o", "out")[0] == 0
    assert np.abs(np.array(Image.open("out/repaired/view7.png")) - clean[7]).max() < 10
    assert np.array(Image.open("out/errors/view7.png"))[7:11, 3:7].min() > 40
    assert unmar_cli("video", "in", "-o", "in", "--force")[0] == 1


def test_to_html_gives_the_report_of_the_command(unmar_cli, tmp_path):
    path = tmp_path / "street.npy"
    np.save(path, unmar.datasets.make_scene(3, 36, 48).frames)
    assert unmar_cli("video", path, "-o", "out")[0] == 0
    unmar.separate(path).to_html(tmp_path / "own.html")
    written, player = (tmp_path / "out/report.html").read_text(), r"<figure><video.*?</figure>\n"
    assert re.subn(player, "", written) == ((tmp_path / "own.html").read_text(), 1)


def test_an_image_is_repaired_at_its_own_depth(unmar_cli):
    clean = np.add.outer(np.arange(40), np.arange(50)).astype(np.uint16) * 300
    hot = clean.copy()
    hot[9::10, 7::10] = 65535
    Image.fromarray(hot).save("in.png")
    assert unmar_cli("image", "in.png", "-o", "out")[0] == 0
    assert np.array_equal(np.array(Image.open("out/mask.png")) > 0, hot != clean)
    assert np.abs(np.array(Image.open("out/restored.png")) - clean.astype(int)).max() < 600
    flags = "--mask", "out/mask.png", "--sensitivity", 0, "--defects", "scratches"
    assert unmar_cli("image", "in.png", *flags, "-o", "again")[0] == 0
    assert Path("again/mask.png").read_bytes() == Path("out/mask.png").read_bytes()
    assert unmar_cli("image", "in.png", *flags, "-o", "out", "--force")[0] == 1
    status, said = unmar_cli("video", "in.png", "-o", "other")
    assert (status, "unmar image" in said) == (1, True)
