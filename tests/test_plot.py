import matplotlib
import matplotlib.pyplot as plt
import numpy as np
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
