import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import unmar

X = np.random.default_rng(0).normal(size=(80, 6)).round()


@pytest.mark.parametrize(
    ("estimator", "found"),
    [
        (unmar.RobustPCA(), "components_"),
        (unmar.RobustSparseMean(2, random_state=0), "mean_"),
        (unmar.RobustSparsePCA(2, random_state=0), "components_"),
    ],
)
def test_a_sparse_matrix_gives_what_the_dense_one_does(estimator, found):
    dense = getattr(estimator.fit(X), found)
    np.testing.assert_allclose(getattr(estimator.fit(scipy.sparse.csr_array(X)), found), dense)


def test_pandas_output_with_a_period_has_a_row_for_each_period():
    frame = pd.DataFrame(X, pd.date_range("2024", periods=80, freq="h"))
    scores = unmar.RobustPCA(period=4).set_output(transform="pandas").fit_transform(frame)
    assert list(scores.index) == list(frame.index[::4])
