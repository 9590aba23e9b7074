import numpy as np
import pytest
from matplotlib.figure import Figure

import unmar

GROUPS = ["ill"] * 15 + ["well"] * 15


@pytest.fixture
def figures(monkeypatch, tmp_path):
    """The figures of a result's report, as functions that draw them, by their captions."""

    def of(result):
        found = {}
        monkeypatch.setattr(
            "unmar._report.page.Page.figure",
            lambda page, draw, caption, *sizes: found.update({caption: draw}),
        )
        result.to_html(tmp_path / "report.html")
        return found

    return of


@pytest.mark.parametrize("transform", [None, "log"])
def test_only_logarithms_are_said_to_be_logarithms(figures, transform):
    X = np.random.default_rng(0).uniform(1, 2, (30, 50))
    captions = " ".join(figures(unmar.compare(X, groups=GROUPS, transform=transform)))
    assert ("0.69 is a doubling" in captions) == (transform == "log")
    assert ("values are as given" in captions) == (transform is None)


def test_each_doubtful_sample_is_drawn_in_the_features_that_show_it(figures):
    X = np.random.default_rng(0).normal(size=(30, 300))
    X[1:15, :20] += 4  # sample 0 has the wrong label
    X[20, 100:150] += 9
    drawn = figures(unmar.compare(X, groups=GROUPS))
    planted = {"Why 0 may be mis": (range(20), -4), "Why 20 was set aside": (range(100, 150), 9)}
    for opening, (features, departure) in planted.items():
        [draw] = (draw for caption, draw in drawn.items() if caption.startswith(opening))
        draw(axes := Figure().subplots(1, 2))
        assert {int(tick.get_text()) for tick in axes[0].get_xticklabels()} <= set(features)
        assert axes[0].lines[0].get_ydata().mean() == pytest.approx(departure, abs=2)
