"""The words that place a problem's arrays."""

import pytest

from kernsmith.bench import Spec
from kernsmith.bench.case import Case, Entrant


@pytest.mark.parametrize(
    ("problem", "expected"),
    [
        ("sgemm 4x5x6 order=column lda=9 offa=3", {"a": [(0, (1, 9), 12)], "c": [(2, (1, 4), 0)]}),
        (
            "dgemm 4x5x6 transb=t ldb=7 dista=0 --batch 2",
            {"a": [(0, (0, 6, 1), 0)], "b": [(1, (35, 7, 1), 0)]},
        ),
        ("zgemv 3x4 incx=-2 incy=3 offy=1", {"x": [(1, (-2,), 96)], "y": [(2, (3,), 16)]}),
        ("strsm 3x4 side=right order=F ldb=5", {"a": [(0, (1, 4), 0)], "b": [(1, (1, 5), 0)]}),
        (
            "fft 4x8 istrides=20x2 odist=40 --batch 3",
            {"x": [(0, (80, 20, 2), 0)], "out": [(1, (40, 8, 1), 0)]},
        ),
        ("ifft 8 olayout=planar ostrides=2", {"out": [(1, (2,), 0), (2, (2,), 0)]}),
        ("fft 8 inplace=1 ilayout=planar istrides=3", {"out": [(0, (3,), 0), (1, (3,), 0)]}),
        ("rfft 3x8 inplace=1 --batch 2", {"x": [(0, (30, 10, 1), 0)], "out": [(0, (15, 5, 1), 0)]}),
        ("irfft 7 inplace=1 --batch 2", {"x": [(0, (4, 1), 0)], "out": [(0, (8, 1), 0)]}),
    ],
)
def test_where_the_arrays_lie(problem, expected):
    """Each plane's block, strides in elements, and offset in bytes."""
    spec = Spec.read(problem)
    assert {
        name: [(x.slot, x.strides, x.offset) for x in spec.operands[name]] for name in expected
    } == expected
    assert Spec.read(str(spec)) == spec
    assert spec.posed()[0].flops > 0


def test_the_tuner_gets_the_placed_problem():
    plain, odd = (Spec.read(f"gemm 64x64x64 {words}").posed()[0].key for words in ("", "offa=1"))
    assert ("ragged" in plain.layout, "ragged" in odd.layout) == (False, True)


@pytest.mark.parametrize(
    "problem",
    [
        "gemm 20x30x9 order=F ldc=23 offb=1 beta=2 dista=0 --batch 2",
        "fft 60 --batch 50 ilayout=planar olayout=planar istrides=50 idist=1",
        "rfft 600 inplace=1 --batch 3",
        "gemv 20x30 lda=33 incx=-2 incy=3 offy=1 beta=1",
    ],
)
def test_bench_checks_a_placed_problem(problem):
    case = Case(Spec.read(problem))
    assert case.error(case.run) <= 1
    assert case.error(case.run) <= 1
    assert not case.error(Entrant("idle", lambda: None)) <= 1


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        ("gemm 4x5x6 lda=5", "lda must be at least 6"),
        ("gemm 4x5x6 ldx=9", "ldx names no array; this operation has a, b, c"),
        ("gemm 4x5x6 inca=2", "inca is for a vector"),
        ("gemm 4x5x6 offa=-1", "offa must be at least 0"),
        ("gemm 4x5x6 order=Z", "order must be"),
        ("gemm 4x5x6 --dtype complex64 ilayout=planar", "of a transform"),
        ("sgemm 4x5x6 --dtype float64", "sgemm is for float32"),
        ("axpy 9 incy=0", "y overlaps itself"),
        ("axpy 9 incx=1.5", "whole number"),
        (f"axpy 9 incx={1 << 70}", "incx must be below"),
        ("axpy 9 inplace=1", "takes no inplace"),
        ("fft 4x8 istrides=2", "each of 2 axes"),
        ("fft 8 --batch 2 odist=7", "out overlaps itself"),
        ("fft 8 istrides=2 incx=2", "either istrides or incx"),
        ("rfft 8 ilayout=planar", "complex arrays"),
        ("rfft 8 olayout=planar inplace=1", "both planar or neither"),
        ("fft 8 olayout=3", "interleaved or planar"),
    ],
)
def test_bad_placements_name_the_cause(problem, message):
    with pytest.raises(ValueError, match=message):
        Spec.read(problem).posed()
