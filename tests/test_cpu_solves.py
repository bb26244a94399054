"""A CPU's triangular solves, by their residuals in a higher precision. What they must not read is NaN."""

from itertools import product

import numpy as np
import pytest
from drawn_blas import SOLVES, assert_solves, band_mask, check_solve_by_strips, op, stored, wide
from drawn_level3 import assert_solves_all, check_trsm_by_panels
from hypothesis import given, settings
from hypothesis import strategies as st
from support import THOROUGH, random

import kernsmith as ks


@pytest.fixture(autouse=True)
def only_on_a_cpu(device):
    if not device.limits.is_cpu:
        pytest.skip("needs a CPU")


def triangle(n, dtype, uplo, diag="N", reach=None):
    """The whole matrix, the same with NaNs where it is not referenced, and its limits below and above."""
    limits, eye = (0, n if reach is None else reach)[:: 1 if uplo == "U" else -1], np.eye(n, dtype=bool)
    mask, a = band_mask(n, n, *limits), (random((n, n), dtype) / n**0.5 + 3 * eye).astype(dtype)
    implied = eye & (diag == "U")
    return np.where(implied, 1, a * mask), np.where(mask & ~implied, a, np.nan), limits


@pytest.mark.parametrize("name", SOLVES)
def test_strips_with_any_options_strides_types_and_configs(name, device):
    for seed in range(100 if THOROUGH else 6):
        check_solve_by_strips(name, seed, device)


@settings(max_examples=200 if THOROUGH else 15)
@given(data=st.data())
def test_panels_with_any_options_strides_types_and_configs(device, data):
    check_trsm_by_panels(data.draw, device)


@pytest.mark.parametrize(("uplo", "trans"), list(product("UL", "NT")))
def test_a_band_of_any_width_across_launches(uplo, trans):
    b = random(75, "float32", 1)
    for reach, span in product((0, 1, 2, 6, 7, 8, 13, 19, 20, 21, 45, 74, 90), (1, 5, 99)):
        whole, a, limits = triangle(75, "float32", uplo, reach=reach)
        band, x = np.asfortranarray(stored(a, "band", *limits)), b.copy()
        ks.plan(ks.blas.tbsv, band, x, uplo=uplo, trans=trans, config={"BLOCK": 4, "SPAN": span})(band, x)
        assert_solves(op(wide(whole), trans), x, b)


@pytest.mark.parametrize(("dtype", "diag", "pack"), [("float32", "U", 0), ("complex64", "N", 1)])
@pytest.mark.parametrize(("side", "uplo", "transa"), list(product("LR", "UL", "NC")))
def test_trsm_on_every_side_of_every_triangle(dtype, diag, pack, side, uplo, transa):
    options, turn = {"side": side, "uplo": uplo, "transa": transa, "diag": diag}, "NT"[side == "R"]
    for n, columns in ((3, 50), (48, 48), (67, 53)):
        (whole, a, _), b = triangle(n, dtype, uplo, diag), random((n, columns), dtype, 1)
        x = op(b, turn).copy()
        ks.plan(ks.blas.trsm, a, x, alpha=-2, **options, config={"PACK": pack})(a, x)
        assert_solves_all(op(op(whole, transa), turn), b, op(x, turn), -2)


@pytest.mark.parametrize("simd_bytes", [16, 64])
def test_the_defaults_suit_other_vectors_and_little_local_memory(simd_bytes, device):
    (whole, a, _), b = triangle(301, "float32", "L"), random((301, 400), "float32", 1)
    with ks.device(device.restricted(simd_bytes=simd_bytes, shared_bytes=16384)):
        assert_solves_all(whole.T, b, ks.blas.trsm(a, b.copy(), uplo="L", transa="T"), 1)
        assert_solves(wide(whole), ks.blas.trsv(a, b[:, 0].copy(), uplo="L"), b[:, 0])


def test_the_defaults_take_few_launches():
    a, b = ks.empty((900, 900), "float32"), ks.empty((900, 700), "float32")
    assert len(ks.plan(ks.blas.trsm, a, b, transa="T").steps) <= 2
    assert len(ks.plan(ks.blas.trsv, a, b[:, 0]).steps) == 1


def test_configs_for_groups_of_work_items_run_too():
    (whole, a, _), b = triangle(70, "float32", "U"), random((70, 9), "float32", 1)
    trsm = ks.plan(ks.blas.trsm, a, x := b.copy(), config={"ROWS": 8, "LANES": 4, "BLOCKS": 4, "COLUMNS": 1})
    assert_solves_all(whole, b, trsm(a, x), 1)
    config = {"BLOCK": 32, "THREADS": 32, "LANES": 1, "ROUND": 4, "CHAIN": 0, "SPAN": 2}
    trsv = ks.plan(ks.blas.trsv, a, y := b[:, 0].copy(), config=config)
    assert_solves(wide(whole), trsv(a, y), b[:, 0])
    assert (trsm.steps[0].threads, trsv.steps[0].threads) == (4, 32)
