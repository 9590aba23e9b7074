"""`decompose` on noisy planted problems, beside pyrpca."""

import numpy as np

import unmar
from benchmarks.bench_pcp import pyrpca
from benchmarks.common import header, row, timed
from benchmarks.scoring import error_over_oracle, f_measure
from unmar.datasets import make_low_rank

SEEDS = range(100, 105)
HARD = {"corruption": 0.1, "missing": 0.2, "one_sided": True}
CASES = [
    ((1000, 50, 3), {"noise_std": 0.05}),
    ((1000, 50, 3), {"noise_std": 0.3, **HARD}),
    ((200, 1000, 10), {"noise_std": 0.1, "corruption": 0.1}),
    ((200, 1000, 10), {"noise_std": 0.05, **HARD}),
    ((1000, 200, 20), {"noise_std": 0.3}),
    ((1000, 200, 20), {"noise_std": 0.05, **HARD}),
    ((1000, 200, 10), {"noise_std": 0.1, "bad_rows": 0.05}),
    ((200, 1000, 10), {"noise_std": 0.3, "bad_rows": 0.05, **HARD}),
]


def accuracy():
    header(
        "Shape, rank", "Faults", "Error / oracle", "Exact rank", "F1", "Rows misjudged", "pyrpca"
    )
    for size, faults in CASES:
        scores = []
        for seed in SEEDS:
            problem = make_low_rank(*size, mixed_units=True, random_state=seed, **faults)
            result, good = unmar.decompose(problem.data), ~problem.outlier_rows
            scores.append([
                error_over_oracle(result.low_rank, problem),
                result.rank == problem.rank,
                f_measure(result.outliers[good], problem.outliers[good]),
                np.sum(result.outlier_rows == good),
            ])  # fmt: skip
        error, exact, f1, rows = np.transpose(scores)
        peer = "no gaps allowed"
        if "missing" not in faults:  # pyrpca gets the same problem in equal units
            plain = make_low_rank(*size, random_state=SEEDS[0], **faults)
            peer = error_over_oracle(pyrpca(plain.data), plain)
        words = ", ".join(f"{name} {value}" for name, value in faults.items())
        row(
            "{} x {}, {}".format(*size),
            words,
            error.max(),
            f"{exact.sum():.0f} of {len(SEEDS)}",
            f"{f1.min():.3f}",
            int(rows.sum()),
            peer,
        )


def speed():
    problem = make_low_rank(20_000, 500, 10, random_state=100)

    def ours():
        result = unmar.decompose(problem.data)
        return result.low_rank, result.outliers

    (L, _), seconds = timed(ours, 3)
    theirs, their_seconds = timed(lambda: pyrpca(problem.data))
    header("20000 x 500, rank 10", "Time (s)", "Error / oracle", "Speed-up")
    row("pyrpca", their_seconds, error_over_oracle(theirs, problem), 1)
    row("unmar", seconds, error_over_oracle(L, problem), their_seconds / seconds)


def main():
    accuracy()
    speed()
