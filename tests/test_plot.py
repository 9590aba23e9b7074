import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import unmar
from unmar.datasets import make_low_rank, make_sensor_table

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "name", ["flags", "spectrum", "outlier_map", "loadings", "series", "convergence"]
)
@pytest.mark.parametrize("rank", [0, 2])
def test_a_figure_draws_on_the_axes_it_is_given(name, rank):
    ax = plt.subplots()[1]
    result = unmar.decompose(make_low_rank(60, 10, rank).data)
    assert getattr(unmar.plot, name)(result, ax=ax) is ax
    assert ax.has_data()
    ax.figure.canvas.draw()


def test_series_marks_exactly_the_flagged_cells():
    frame = make_sensor_table(10).data
    result, name = unmar.decompose(frame), "south CO2 (ppm)"
    marks = unmar.plot.series(result, name).collections[0].get_offsets()[:, 1]
    assert sorted(marks) == sorted(frame[name][result.outliers[name]])


def test_the_three_parts_of_pcp_add_up(base):
    data, low, sparse = (
        ax.images[0].get_array() for ax in unmar.plot.parts(unmar.pcp(base[0] * 1.0))
    )
    unclipped = (np.abs(data) < 9) & (np.abs(sparse) < 9)
    np.testing.assert_allclose((low + sparse)[unclipped], data[unclipped], atol=1e-9)


@pytest.mark.parametrize("width", [3.5, 10])
@pytest.mark.parametrize("name", ["flags", "outlier_map", "loadings", "series"])
def test_long_labels_do_not_overlap(name, width):
    frame = pd.DataFrame(make_low_rank(300, 40, 2, bad_rows=0.05).data)
    frame = frame.add_prefix("station_number_", axis=0).add_prefix("sensor_", axis=1)
    figure, ax = plt.subplots(figsize=(width, 3), layout="constrained")
    getattr(unmar.plot, name)(unmar.decompose(frame), ax=ax)
    figure.canvas.draw()
    groups = [ax.texts] if name == "outlier_map" else [ax.get_xticklabels(), ax.get_yticklabels()]
    assert groups[0]
    for texts in groups:
        boxes = [text.get_window_extent() for text in texts]
        assert not any(box.count_overlaps(boxes[:place]) for place, box in enumerate(boxes))
