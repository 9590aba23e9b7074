"""The building blocks of Li (2017), "Robust Sparse Estimation Tasks in High Dimensions"."""

from unmar._sparse.cutting import CuttingPlaneResult, OracleAnswer, cutting_plane, separation_oracle
from unmar._sparse.norms import (
    Bounds,
    sparse_eigenvector,
    sparse_pca_relaxation,
    uk_norm,
    wk_norm,
    xk_norm,
)
from unmar._sparse.rates import eta, sample_size
from unmar._sparse.tournaments import TournamentResult, detection_tournament, mean_tournament
from unmar._sparse.vectors import loss
from unmar._sparse.weights import naive_prune, project_weights, weight_cap

__all__ = [
    "Bounds",
    "CuttingPlaneResult",
    "OracleAnswer",
    "TournamentResult",
    "cutting_plane",
    "detection_tournament",
    "eta",
    "loss",
    "mean_tournament",
    "naive_prune",
    "project_weights",
    "sample_size",
    "separation_oracle",
    "sparse_eigenvector",
    "sparse_pca_relaxation",
    "uk_norm",
    "weight_cap",
    "wk_norm",
    "xk_norm",
]
