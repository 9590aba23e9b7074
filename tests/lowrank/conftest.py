import pytest

from unmar.datasets import make_low_rank


@pytest.fixture(params=["portable", "fused"])
def problem(request, base):
    if request.param == "portable":
        return base
    large = make_low_rank(520, 400, 3, noise_std=0)
    return large.data, large.low_rank
