"""Whole matrices at about the size of a picture: the parts and the loadings."""

from typing import Any

import numpy as np

from unmar._linalg.robust import column_scales
from unmar._lowrank.core.result import BlockArrays, Part
from unmar._lowrank.factor.model import FactorModel
from unmar._tables.outputs import Cells

_MOST = 300
"""Rows and columns in a picture of the parts: about the width of one panel in pixels."""
NOISY_PARTS = Cells.model_low_rank, Cells.model_sparse, Cells.model_data


def scaled_parts(
    arrays: BlockArrays[Any], low_rank: Part[Any], sparse: Part[Any], data: Part[Any] | None = None
) -> list[np.ndarray]:
    """Evenly spaced cells of the data, low rank and sparse part, in each column's own spreads.

    Without `data`, that is the sum of the other two.
    """
    picked = [slice(None, None, -(-size // _MOST)) for size in arrays.shape]
    low, errors = (arrays.pick(part, *picked) for part in (low_rank, sparse))
    whole = low + errors if data is None else arrays.pick(data, *picked)
    centre, spread, _ = column_scales(whole.astype(float))
    spread = np.maximum(spread, np.std(np.nan_to_num(low - centre), axis=0))
    spread = np.where(spread > 0, spread, 1.0)
    with np.errstate(over="ignore"):
        return [(whole - centre) / spread, (low - centre) / spread, errors / spread]


def correlations(model: FactorModel, n_components: int) -> np.ndarray:
    """Of the first components, one to a row, with each column."""
    scaled = model.directions * model.strengths
    spread = np.sqrt(np.square(scaled).sum(axis=1) + model.one_minus_leverage)
    to_scores = model.principal[2] * model.strengths[:, None] / model.principal[1]
    return np.asarray((scaled @ to_scores).T[:n_components] / spread)
