"""ks.fft under SciPy and Dask."""

import re
from pathlib import Path

import numpy as np
import pytest
import scipy.fft
import scipy.signal
from support import THOROUGH, assert_close, assert_convolution, assert_like_scipy, python, random

import kernsmith as ks


@pytest.mark.parametrize("name", ["fft", "irfft", "rfft2", "ihfftn", "dct", "idstn"])
def test_scipy_calls_it(kind, name):
    x = random((12, 30))
    with scipy.fft.set_backend(ks.fft, only=True):
        result = getattr(scipy.fft, name)(x=kind.put(x), norm="ortho", workers=-1)
    assert type(result) is kind.result_type
    assert_like_scipy(name, kind.get(result), x, norm="ortho")


def test_scipy_signal_runs_on_it():
    a, b = random((40, 50)), random((7, 9), seed=1)
    with scipy.fft.set_backend(ks.fft, only=True):
        result = scipy.signal.fftconvolve(a, b)
    assert_convolution(result, a, b)


@pytest.mark.parametrize("x", [np.arange(8, dtype=np.longdouble), np.arange(8).astype(object)])
def test_other_types_go_back_to_scipy(x):
    with scipy.fft.set_backend(ks.fft):
        result = scipy.fft.fft(x)
    np.testing.assert_array_equal(result, scipy.fft.fft(x), strict=True)


def test_so_does_double_precision_on_a_device_without_it(device):
    x = random(8, "float64")
    with ks.device(device.restricted(fp64=False)), scipy.fft.set_backend(ks.fft):
        result = scipy.fft.fft(x)
    np.testing.assert_array_equal(result, scipy.fft.fft(x), strict=True)


def test_and_what_it_does_not_have():
    x = random(16, "float64")
    with scipy.fft.set_backend(ks.fft):
        result = scipy.fft.fht(x, 0.1, 0.5)
    assert_close(result, scipy.fft.fht(x, 0.1, 0.5), 16, 4)


@pytest.mark.parametrize("name", ["fft", "rfft", "irfft", "fft2", "rfftn"])
def test_dask_wraps_it(name):
    array = pytest.importorskip("dask.array")
    x, options = random((10, 12, 16)), {"axes": (1, 2)} if name == "rfftn" else {}
    lazy = array.fft.fft_wrap(getattr(ks.fft, name))(array.from_array(x, (3, -1, -1)), **options)
    result = lazy.compute()
    assert (result.dtype, result.shape) == (lazy.dtype, lazy.shape)
    assert_like_scipy(name, result, x, **options)


PLUGIN = """
import kernsmith, pytest, scipy.fft

@pytest.fixture(autouse=True)
def on_kernsmith():
    scipy.fft.set_global_backend(kernsmith.fft)
    scipy.fft.register_backend("scipy")
"""
DIFFERENT = {"test_multiprocess"}
"""A forked child goes back to SciPy, and the test wants its round-off around 0 to equal the parent's."""


@pytest.mark.skipif(not THOROUGH, reason="compiles some thousands of kernels")
@pytest.mark.timeout(3600)
def test_scipys_own_tests(tmp_path):
    (tmp_path / "backend.py").write_text(PLUGIN)
    folder = Path(scipy.fft.__file__).parent / "tests"
    paths = f"{tmp_path}:{Path(ks.__file__).parent.parent}"
    options = ["-p", "backend", "-p", "no:cacheprovider", "-q", "-rf", "--tb=line"]
    report, _ = python("-m", "pytest", *options, folder, wait=False, PYTHONPATH=paths).communicate()
    assert int(re.search(r"(\d+) passed", report)[1]) > 3000
    assert set(re.findall(r"^FAILED \S*::(\w+)", report, re.MULTILINE)) <= DIFFERENT
