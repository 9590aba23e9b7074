"""The singular value decomposition of the state Z, from the products that a sweep returns.

There are two strategies, `GramSVD` and `SubspaceSVD`, and `PartialSVD` chooses between them. Either
way a shrunk Z is P (or Z) times a small matrix, so no left vectors need to travel. Vectors stay
where the sums are, as on a GPU; singular values are on the host.
A' is the conjugate transpose.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from unmar._blocks.protocol import Block, MemoryBudget, accumulate, add_up
from unmar._linalg.arrays import Array, adjoint, cast, like, to_numpy
from unmar._linalg.factor import extend_basis, gram_svd, thin_svd, whitener
from unmar._lowrank.core.state import SweepState

_PADDING, _LEAST_PADDING = 10, 3
"""Spare vectors beyond the rank, while it may change and once it holds. They show a new singular
value as it crosses the threshold, and subspace iteration converges with the first one left out."""
_REGISTER = 8
"""Matrix products are quickest at widths that fill the vector registers."""
_EPS = float(np.finfo(np.float64).eps)

SAVED_SVD = ("rank", "padding", "basis", "saturated", "random=random_state")
"""The entries of a `PartialSVD` in a checkpoint."""

Tiles = Iterable[tuple[slice, Array]]


@dataclass
class Products:
    """What a sweep returns of Z, in float64."""

    gram: Array
    """Z'Z, or P'P under `SubspaceSVD`."""
    cross: Array | None = None
    """Z'P."""


@dataclass(frozen=True)
class Factors:
    """A matrix L = (P @ mix) @ right', where P is Z itself under `GramSVD`."""

    mix: Array
    right: Array
    values: np.ndarray

    @property
    def rank(self) -> int:
        return len(self.values)

    def leading(self, rank: int) -> "Factors":
        return Factors(self.mix[:, :rank], self.right[:, :rank], self.values[:rank])


@dataclass(frozen=True)
class Spectrum:
    """Leading singular triples of Z: the left vectors are P @ to_left."""

    values: np.ndarray
    right: Array
    to_left: Array

    def with_values(self, values: np.ndarray) -> Factors:
        """Keep the first triples and give them new singular values."""
        rank = len(values)
        return Factors(
            self.to_left[:, :rank] * like(values, self.to_left), self.right[:, :rank], values
        )

    def shrink(self, threshold: float) -> Factors:
        """Singular value thresholding, the proximal map of the nuclear norm."""
        return self.with_values(self.values[self.values > threshold] - threshold)


@dataclass(frozen=True)
class GramSVD:
    """The eigenvectors of Z'Z. It is exact for any rank, but squares the condition number."""

    precision: str
    """Of the state."""
    products_in: str = "float64"
    """float32 will do while the condition number is small."""

    def products(self, block: Block, tiles: Tiles) -> Products:
        parts = (cast(tile, self.products_in) for _, tile in tiles)
        gram = add_up(cast(adjoint(tile) @ tile, "float64") for tile in parts)
        SweepState(block).P = None
        return Products(gram)

    def spectrum(self, products: Products, accuracy: float) -> Spectrum:
        values, right = gram_svd(products.gram)
        return Spectrum(values, right, right / like(values, right))


@dataclass(frozen=True)
class SubspaceSVD:
    """One step of subspace iteration from a basis Q, the last iteration's right vectors.

    With P = Z Q and W such that U = P W is orthonormal, Z is taken to be U U'Z, whose SVD follows
    from that of Z'P W (Halko, Martinsson and Tropp, 2011). With a square Q that is exact, and does
    not square the condition number, because P has nearly orthogonal columns.
    """

    precision: str
    basis: Array

    def products(self, block: Block, tiles: Tiles) -> Products:
        P = block.allocate((block.shape[0], self.basis.shape[1]), block.typed(self.precision))
        basis, cross = like(self.basis, P), None
        for rows, tile in tiles:
            P[rows, :] = part = tile @ basis
            cross = accumulate(cross, adjoint(part) @ tile)
        SweepState(block).P = P
        P = cast(P, "float64")
        return Products(adjoint(P) @ P, adjoint(cast(cross, "float64")))

    def spectrum(self, products: Products, accuracy: float) -> Spectrum:
        eps = float(np.finfo(self.precision).eps)
        whiten = like(whitener(to_numpy(products.gram), eps), products.cross)
        right, values, rotation = thin_svd(products.cross @ whiten, accuracy)
        return Spectrum(values, right, whiten @ rotation)


Strategy = GramSVD | SubspaceSVD


class PartialSVD:
    """Follows the leading singular vectors of Z, choosing the cheaper strategy for each sweep."""

    def __init__(
        self, shape: tuple[int, int], room: MemoryBudget, rng: np.random.Generator
    ) -> None:
        self._shape, self._room = shape, room
        self._rng = np.random.default_rng(rng.integers(2**63))
        self.rank, self.padding = 0, _PADDING
        self.basis: Array | None = None
        """The Q that the next sweep should use, or None for `GramSVD`."""
        self.saturated = False
        """Whether the last rank filled the basis, so that the true one may be higher."""
        self._choose(np.empty((shape[1], 0)), 0, 3 * _REGISTER, gram_is_accurate=True, bias=1.0)

    def strategy(self, precision: str, rough: bool = False) -> Strategy:
        """The one that was last chosen, for a state in this precision.

        `rough` lets a Gram matrix be taken in that precision too.
        """
        if self.basis is None:
            return GramSVD(precision, precision if rough else "float64")
        return SubspaceSVD(precision, self.basis)

    def plan(
        self,
        spectrum: Spectrum,
        rank: int,
        floor: float,
        accuracy: float,
        bias: float = 1.0,
        slim: bool = False,
    ) -> None:
        """Choose the next basis.

        Singular values down to `floor` must be resolved to the relative `accuracy`. A `bias`
        above 1 favours the Gram strategy. `slim` keeps fewer spare vectors while the rank holds.
        """
        width = self._shape[1] if self.basis is None else self.basis.shape[1]
        self.saturated = rank >= width - 1 and width < min(self._shape)
        wanted = 2 * width + self.padding if self.saturated else rank + self.padding
        if not self.saturated and rank > self.rank:  # leave room for a rank that is still rising
            wanted += min(rank - self.rank, self.padding)
        if not self.saturated:
            settled = rank == self.rank and self.padding == _PADDING and slim
            wanted = -(-(rank + _LEAST_PADDING if settled else wanted) // _REGISTER) * _REGISTER
        self.rank = rank
        condition = spectrum.values.max(initial=0.0) / floor
        self._choose(spectrum.right, rank, wanted, condition < np.sqrt(accuracy / _EPS), bias)

    def start_from(self, vectors: Array) -> None:
        """Take these orthonormal vectors for the leading ones."""
        self.rank = vectors.shape[1]
        self._choose(vectors, self.rank, self.rank + self.padding, gram_is_accurate=True, bias=1.0)

    @property
    def random_state(self) -> Mapping[str, Any]:
        return self._rng.bit_generator.state

    def restore(self, random_state: Mapping[str, Any], **fields: Any) -> None:
        """Take the fields of `SAVED_SVD` back."""
        self._rng.bit_generator.state = random_state
        vars(self).update(fields)

    def _choose(
        self, vectors: Array, rank: int, width: int, gram_is_accurate: bool, bias: float
    ) -> None:
        rows, columns = self._shape
        width = min(width, rows, columns)
        # Costs in flops at the rate of a matrix product; an eigensolver runs far below it.
        gram = rows * columns * (columns + min(2 * columns, 4 * rank)) + 25 * columns**3
        subspace = 6 * rows * columns * width + 10 * columns * width**2 + 25 * width**3
        if gram < bias * subspace and 8 * columns**2 <= self._room.largest_sum:
            if gram_is_accurate:
                self.basis = None
                return
            width = min(rows, columns)
        self._room.require(
            8 * columns * width,
            f"At the rank reached so far, a basis of {width} vectors of length {columns:,}",
        )
        self.basis = extend_basis(vectors, width, self._rng)
