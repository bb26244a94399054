import numpy as np
import pytest
from support import random

import kernsmith as ks
from kernsmith.codegen import Buffer, Complex, Divisor, Size, Step
from kernsmith.core.layout import Layout
from kernsmith.core.limits import Limits
from kernsmith.kernels.fft.butterflies import dft

LIMITS = Limits("opencl", "generic", 1, 256, 16384)


def source_of(generator, dtype="complex64"):
    data = Buffer.of("data", Layout.contiguous(np.dtype(dtype), (64,)))
    return Step(generator, (data,), 1, 32).source(LIMITS).text


def arithmetic_in(text):
    return [line for line in text.splitlines() if line.strip().startswith("float t_")]


def test_trivial_products_fold_away():
    def kernel(k, data):
        x = data[k.thread]
        data[k.thread] = x * 1j * -1 * 1 + x * 0 - Complex(0.0)

    assert arithmetic_in(source_of(kernel)) == []


@pytest.mark.parametrize(("radix", "additions"), [(2, 4), (4, 16)])
def test_small_butterflies_only_add(radix, additions):
    def kernel(k, data):
        data.store(0, dft(data.load(0, radix), inverse=False))

    lines = arithmetic_in(source_of(kernel))
    assert len(lines) == additions
    assert not any("*" in line for line in lines)


def test_guards_that_always_hold_are_left_out():
    def kernel(k, data):
        for index in (k.thread, k.thread + 1):
            with k.when(index < 32):
                data[index] = 0.0

    assert source_of(kernel, "float32").count("if (") == 1


def test_a_device_value_has_no_truth():
    with pytest.raises(TypeError, match=r"k\.when"):
        source_of(lambda k, data: 1 if k.thread < 5 else 0)


def divide(k, out, divisor, start):
    quotient, remainder = divisor.divmod(start + k.thread)
    for offset, index in enumerate((quotient, remainder)):
        k._listing.line(f"out[2 * {k.thread} + {offset}] = {index};")


@pytest.mark.parametrize("extent", [1, 2, 3, 7, 641, 65537, (1 << 30) - 1])
def test_division_by_multiplication_is_exact(device, extent):
    out, queue = ks.empty((32, 2), "int32"), device.queue
    for start in (0, (1 << 30) - 32, extent * ((1 << 29) // extent)):
        step = Step(
            divide, (Buffer.of("out", out._layout), Divisor.of("d", extent), Size("start", start)), 1, 32
        )
        queue.context.prepare([step], 1, queue)[0](queue, [out._address], ())
        assert np.array_equal(out.numpy().T, np.divmod(start + np.arange(32), extent))


def test_steps_with_one_identity_have_one_source(device):
    """The cache relies on it, since it never generates the source to find a kernel."""
    sources, x = {}, ks.asarray(random((200, 264), "complex64"))
    for rows, columns in ((200, 264), (96, 64), (100, 66), (33, 264), (66, 1)):
        for view in (x[:rows, :columns], x[:rows, -columns:].T, x.view("float32")[:rows, :columns]):
            for plan in (
                ks.plan(ks.transpose, view),
                ks.plan(ks.fft.fft, view),
                ks.plan(ks.matmul, view[:8], view.T[:, :8]),
            ):
                for step in plan.steps:
                    text = step.source(device.limits).text
                    assert sources.setdefault(step.identity, text) == text
