"""The matrices on which `pcp` is timed. They are made without unmar."""

import numpy as np

from benchmarks.common import data_file, vtest_matrix


def uniform_errors(size, rank, share, seed=1):
    """X and L. The errors are uniform within 5 times the mean of |L|, so some are tiny."""
    rng = np.random.default_rng(seed)
    L = rng.standard_normal((size, rank)) @ rng.standard_normal((rank, size))
    X, hit = L.copy(), rng.random(L.shape, dtype=np.float32) < share
    X[hit] += 5 * np.abs(L).mean() * rng.uniform(-1, 1, np.count_nonzero(hit))
    return X, L


def small_matrix(name, seed=0):
    """Rank 2, with 5% of the cells moved by 10. That of 80 x 16 has noise of 0.1 as well."""
    shape, noise = {"40 x 36, exact": ((40, 36), 0.0), "80 x 16, noisy": ((80, 16), 0.1)}[name]
    rng = np.random.default_rng(seed)
    L = rng.standard_normal((shape[0], 2)) @ rng.standard_normal((2, shape[1]))
    errors = (rng.random(shape) < 0.05) * rng.choice([-10.0, 10.0], shape)
    return L + errors + noise * rng.standard_normal(shape)


def unit_errors(size, rank, kind, seed=1):
    """X and L, real or complex. 5% of the cells are moved by 1, in any direction."""
    rng = np.random.default_rng(seed)

    def normal(*shape):
        return rng.normal(size=shape) + (1j * rng.normal(size=shape) if kind is complex else 0)

    L = normal(size, rank) @ normal(rank, size) / size
    return L + (rng.random(L.shape) < 0.05) * np.sign(normal(size, size)), L


def real_matrices():
    """Yield each name and matrix. Those from files are left out without UNMAR_DATA."""
    import pandas as pd
    from PIL import Image
    from sklearn import datasets

    yield "digits", datasets.load_digits().data
    yield "breast cancer", datasets.load_breast_cancer().data
    if path := data_file("tables/colon.csv"):
        yield "log colon", np.log(pd.read_csv(path, index_col=0).to_numpy(float))
    if folder := data_file("faces"):
        faces = [np.ravel(Image.open(path)) for path in sorted(folder.glob("*.pgm"))]
        yield "faces", np.column_stack(faces).astype(float)
    if path := data_file("video/escalator.avi"):
        yield "escalator", vtest_matrix(path, 100, (80, 65))
    if path := data_file("video/vtest.avi"):
        yield "vtest", vtest_matrix(path, 100, (80, 60))
