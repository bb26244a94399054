"""Sharpen a blurred star field by Richardson and Lucy's iteration."""

import numpy as np
import scipy.fft
from comparison import compare, fft, settings

import kernsmith as ks


def original(image, transfer, steps):
    estimate, adjoint = image.copy(), transfer.conj()
    for _ in range(steps):
        blurred = fft.irfft2(fft.rfft2(estimate) * transfer, image.shape)
        estimate *= fft.irfft2(fft.rfft2(image / blurred) * adjoint, image.shape)
    return estimate


def with_kernsmith(image, transfer):
    """Each product and quotient happens as a transform stores its results, so none is a pass of its own."""
    spectrum = ks.empty(transfer.shape, transfer.dtype)
    ratio, *estimates = (ks.empty(image.shape, image.dtype) for _ in range(3))
    back = {"s": image.shape, "out": ratio}
    blur = ks.plan(ks.fft.rfft2, image, out=spectrum, store=(lambda v, i, h: v * h[i], transfer))
    divide = ks.plan(ks.fft.irfft2, spectrum, **back, store=(lambda v, i, seen: seen[i] / v, image))
    spread = ks.plan(
        ks.fft.rfft2, ratio, out=spectrum, store=(lambda v, i, h: v * ks.math.conj(h[i]), transfer)
    )
    correct = ks.plan(ks.fft.irfft2, spectrum, **back, store=(lambda v, i, old: v * old[i], image))

    def run(steps):
        estimate = image
        for step in range(steps):
            divide(blur(estimate, transfer, out=spectrum), image, out=ratio)
            estimate = correct(spread(ratio, transfer, out=spectrum), estimate, out=estimates[step % 2])
        return estimate

    return run


def star_field(size):
    """As seen through a Gaussian blur, and that blur's transfer function."""
    random = np.random.default_rng(0)
    sky = 1 + 100 * random.random((size, size)) * (random.random((size, size)) < 0.002)
    frequencies = np.fft.fftfreq(size)[:, None] ** 2 + np.fft.rfftfreq(size) ** 2
    transfer = np.exp(-2 * (np.pi * 2.5) ** 2 * frequencies)
    image = scipy.fft.irfft2(scipy.fft.rfft2(sky) * transfer, sky.shape)
    return image.astype(np.float32), transfer.astype(np.complex64)


if __name__ == "__main__":
    given = settings(__doc__, cpu_size=1000, gpu_size=3000, steps=30)
    compare(original, with_kernsmith, star_field(given.size), given.steps, tolerance=1e-4)
