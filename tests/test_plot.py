import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import unmar
from unmar._tables.decomposition import findings_of
from unmar._views.points import Wanted, points_of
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


def test_series_tells_suspect_replaced_and_filled_values_apart_by_shape():
    frame, name = make_sensor_table(10).data, "south CO2 (ppm)"
    frame.loc[frame.index[[30, 90]], name] = 1e5, np.nan
    result = unmar.decompose(frame, limits={name: (0, 5000)})
    lines = {line.get_label(): line for line in unmar.plot.series(result, name).lines}
    given, cleaned, flags = frame[name], result.cleaned[name], result.flags[name]
    shown = {
        "suspect": given[flags == 3],
        "removed": given[flags == 4],
        "replaced": cleaned[flags == 4],
        "filled": cleaned[flags == 9],
    }
    for label, values in shown.items():
        np.testing.assert_array_equal(lines[label].get_ydata(), values)
    assert len({lines[label].get_marker() for label in shown}) == 4


def test_series_draws_the_expected_values_and_shades_a_stuck_run():
    frame = pd.DataFrame(make_low_rank(400, 5, 1, corruption=0).data)
    frame.iloc[100:140, 3] = 0.5
    result = unmar.decompose(frame, ordered=True)
    ax = unmar.plot.series(result, 3)
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), result.expected[3])
    assert [(x.get_label(), x.get_x(), x.get_width()) for x in ax.patches] == [("stuck", 100, 39)]
    assert not unmar.plot.series(result, 2).patches


def test_a_long_series_keeps_its_extremes():
    X = make_low_rank(30_000, 4, 1).data
    line = unmar.plot.series(unmar.decompose(X), 1).lines[0].get_ydata()
    assert len(line) < 4000
    assert (line.min(), line.max()) == (X[:, 1].min(), X[:, 1].max())


@pytest.mark.parametrize("place", ["memory", "disk", "dask"])
def test_points_are_true_cells_with_the_extremes_and_close_ups_wherever_blocks_end(place, tmp_path):
    X = make_low_rank(6000, 8, 2, missing=0.1).data
    if place == "dask":
        X = pytest.importorskip("dask.array").from_array(X, chunks=(701, -1))
    options = {"memory": "1MB", "scratch": tmp_path} if place == "disk" else {}
    result = unmar.decompose(X, **options)
    wanted = Wanted(np.array([1, 6]), step=37, events=np.array([[6, 700, 3000]]), reach=20)
    points, X = points_of(findings_of(result).cells, wanted), np.asarray(X)
    assert len(points) < 1300
    cells = points["row"], points["column"]
    for name, whole in ("given", X), ("expected", result.expected), ("cleaned", result.cleaned):
        np.testing.assert_array_equal(points[name], np.asarray(whole)[cells])
    rows = points["row"][points["column"] == 6].to_numpy()
    assert {*range(680, 721), *range(2980, 3021)} <= set(rows)
    # A value that is the highest within a bin's length to each side is that of its own bin.
    column = pd.Series(X[:, 6])
    peaks = column == column.rolling(2 * 37 + 1, center=True, min_periods=1).max()
    assert peaks.sum() > 50
    assert set(np.flatnonzero(peaks)) <= set(rows)


def test_a_repeated_column_has_the_loadings_of_its_original():
    X = make_low_rank(200, 6, 1).data
    bars = unmar.plot.loadings(unmar.decompose(np.column_stack([X, X[:, 0]]))).containers[0]
    assert bars.datavalues[-1] == pytest.approx(bars.datavalues[0])
    assert abs(bars.datavalues[0]) > 0.1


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
