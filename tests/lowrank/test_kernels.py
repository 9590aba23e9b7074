import ctypes
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.backends import compare_fused_rules
from unmar._blocks.protocol import MemoryBudget
from unmar._linalg import cuda
from unmar._lowrank.factor import gpu_kernels as factor_kernels
from unmar._lowrank.pcp import gpu_kernels as pcp_kernels
from unmar._lowrank.pcp.norm import norm_bound
from unmar._lowrank.pcp.penalties import L1, ComplexL1
from unmar._lowrank.pcp.rules import PursuitStep

SHAPES = st.tuples(st.integers(1, 40), st.integers(1, 40))
TYPES = st.sampled_from(["dd", "df", "ff", "fd"])


@given(SHAPES, TYPES, st.integers(0, 10**6))
def test_numba_kernels_match_the_portable_rules(shape, types, seed):
    compare_fused_rules(np.asarray, shape, types, seed)


@pytest.mark.parametrize("types", ["DD", "DF", "dd"])
@pytest.mark.parametrize("nu", [0.0, 0.5])
def test_complex_and_weighted_kernels_match_the_portable_rule(types, nu):
    rng, is_complex = np.random.default_rng(0), types.isupper()
    x, Z, L = rng.normal(size=(3, 9, 37)) + (1j * rng.normal(size=(3, 9, 37)) if is_complex else 0)
    x[0, :3], x[1, :3], x[2, 0] = np.nan, 1e25 * x[1, :3], L[2, 0] / 0.8
    weights = rng.uniform(0.1, 3, x.shape).astype(types[1].lower())
    penalty = ComplexL1(0.3, nu) if is_complex else L1(0.3, nu, weights=weights)
    ends = []
    for fused in False, True:
        state, step = Z.astype(types[1]), PursuitStep(penalty, 0.8, fused, 0.5, 0.7, 1.5 - nu)
        sums = step.apply(x.astype(types[0]), state, L.astype(types[1]))
        ends.append(np.hstack([state.ravel(), *vars(sums).values()]))
    tolerance = 1e3 * np.finfo(types[1]).eps
    np.testing.assert_allclose(*ends, tolerance, tolerance)


@pytest.mark.parametrize("types", [("float64", "float32"), ("float32", "float64")])
@pytest.mark.parametrize("kernels", [factor_kernels, pcp_kernels], ids=["factor", "pcp"])
def test_cuda_source_compiles_with_nvrtc(kernels, types):
    source = cuda.complete(kernels.SOURCE, *types)
    binary, names = nvrtc(source), re.findall(r"__global__ void (\w+)", source)
    assert binary.startswith(b"\x7fELF")
    assert names
    assert all(f".text.{name}".encode() in binary for name in names)


def nvrtc(source):
    """Machine code for an A100, from NVIDIA's compiler library, which needs no card."""
    folder = Path(pytest.importorskip("nvidia.cuda_nvrtc").__path__[0], "lib")
    paths = [*folder.glob("libnvrtc-builtins.so*"), *folder.glob("libnvrtc.so*")]
    for path in paths or pytest.skip("NVRTC is tested on Linux"):
        library = ctypes.CDLL(path)
    program, size = ctypes.c_void_p(), ctypes.c_size_t()

    def output(kind):
        getattr(library, f"nvrtcGet{kind}Size")(program, ctypes.byref(size))
        getattr(library, f"nvrtcGet{kind}")(
            program, text := ctypes.create_string_buffer(size.value)
        )
        return text.raw

    library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"unmar.cu", 0, None, None)
    failed = library.nvrtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(b"-arch=sm_80"))
    assert not failed, output("ProgramLog").decode()
    return output("CUBIN")


def test_cuda_source_matches_the_portable_rules_when_run_on_the_cpu(cuda_on_cpu):
    torch = pytest.importorskip("torch")
    for shape in (1, 1), (37, 5), (3, 300):
        compare_fused_rules(torch.as_tensor, shape, "df")
    assert {"pursuit_step", "row_weights", "trimmed_step"} == set(cuda_on_cpu)


# Each warp runs as 32 threads that exchange values at a barrier.
WARPS = """
#include <barrier>
#include <math.h>
#include <thread>
#include <vector>
#define __device__
#define __global__
thread_local struct { unsigned x; } blockIdx, threadIdx, blockDim, gridDim;
std::barrier<> together(32);
double shared[32];
template <typename T> T __shfl_xor_sync(unsigned, T value, int mask) {
    shared[threadIdx.x % 32] = value;
    together.arrive_and_wait();
    value = shared[threadIdx.x % 32 ^ mask];
    together.arrive_and_wait();
    return value;
}
extern "C" void run(void (*call)(), unsigned groups, unsigned size) {
    for (unsigned first = 0; first < groups * size; first += 32) {
        std::vector<std::jthread> warp;
        for (unsigned i = first; i < first + 32; ++i) warp.emplace_back([=] {
            blockIdx.x = i / size, threadIdx.x = i % size, blockDim.x = size, gridDim.x = groups;
            call();
        });
    }
}
"""


@pytest.fixture
def cuda_on_cpu(tmp_path, monkeypatch):
    """Compile the GPU kernels with g++, launch them on CPU tensors, and list the launches."""
    compiler, launched = shutil.which("g++") or pytest.skip("no g++"), []

    @cache
    def build(source):
        path = tmp_path / f"kernels-{len(launched)}.so"
        command = [compiler, "-std=c++20", "-shared", "-fPIC", "-xc++", "-", "-o", path]
        subprocess.run(command, input=WARPS + source, text=True, check=True)
        return ctypes.CDLL(path)

    def launch(source, name, groups, arguments):
        module = build(source)
        given = [kind(value) for value, kind in zip(*cuda.c_arguments(arguments), strict=True)]
        module.run(ctypes.CFUNCTYPE(None)(lambda: getattr(module, name)(*given)), groups, 64)
        launched.append(name)

    monkeypatch.setattr(cuda, "_run", launch)
    monkeypatch.setattr(cuda, "THREADS", 64)
    monkeypatch.setattr(cuda, "_MOST_GROUPS", 2)
    monkeypatch.setattr("unmar._lowrank.core.fused.can_launch", lambda array: True)
    monkeypatch.setattr("unmar._lowrank.core.fused._TRIED_GPUS", {})
    monkeypatch.setattr("unmar._lowrank.core.fused.compare_fused", lambda *args: None)
    return launched


class Products:
    def __init__(self, Y):
        self.Y, self.whole, self.shape = Y, Y.T @ Y, Y.shape

    def grams(self, pairs, precision, vectors, deflate=False):
        Y = self.Y - self.Y @ vectors @ vectors.T if deflate else self.Y
        parts = [(Y[:, first].T @ Y[:, second]).astype(precision) for first, second in pairs]
        return parts, None if vectors is None else vectors.T @ self.whole

    def columns(self, columns):
        return self.Y[:, columns]


@given(
    st.integers(0, 10**6),
    st.floats(0.1, 1.3),
    st.sampled_from([1e-7, 1e-3, 0.1]),
    st.sampled_from([1e5, 1e6, 3e6, 1e9]),
)
def test_norm_is_bounded_from_above_with_the_gram_matrix_whole_or_in_panels(seed, rest, tilt, room):
    rng = np.random.default_rng(seed)
    shape = (140 if seed % 4 else 50, 260)  # a wide Y takes YY' instead
    left, right = (np.linalg.qr(rng.standard_normal((rows, 20)))[0] for rows in shape)
    Y = (left * np.r_[np.ones(3), rest * np.linspace(1, 0, 17)]) @ right.T
    Y += tilt * rng.standard_normal(Y.shape) / 40
    energy = np.sum(Y * Y) * (seed % 3) / 2  # a guess that is too low must do no harm
    bound = norm_bound(Products(Y), right[:, :3], MemoryBudget(0, room), energy)
    truth = np.linalg.norm(Y, 2)
    assert truth - 1e-14 <= bound <= 1.5 * truth
    if rest < 0.99 and tilt == 1e-7:
        assert bound == pytest.approx(truth, abs=1e-10)
