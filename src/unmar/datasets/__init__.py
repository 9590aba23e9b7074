"""Generated problems that come with their true answers."""

from unmar.datasets._low_rank import LowRankProblem, make_exact_low_rank, make_low_rank
from unmar.datasets._scene import Scene, make_scene
from unmar.datasets._sensors import make_sensor_table
from unmar.datasets._sparse import SparseProblem, make_sparse_mean, make_sparse_spike

__all__ = [
    "LowRankProblem",
    "Scene",
    "SparseProblem",
    "make_exact_low_rank",
    "make_low_rank",
    "make_scene",
    "make_sensor_table",
    "make_sparse_mean",
    "make_sparse_spike",
]
