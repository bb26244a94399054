"""Fit a Gaussian process by conjugate gradients on its dense covariance matrix."""

import numpy as np
from comparison import compare, settings, xp

import kernsmith as ks


def original(a, b, steps):
    x, gradient, direction, norm = xp.zeros_like(b), -b, b.copy(), b @ b
    for _ in range(steps):
        image = a @ direction
        length = norm / (direction @ image)
        x += length * direction
        gradient += length * image
        norm, previous = gradient @ gradient, norm
        direction = norm / previous * direction - gradient
    return x


def with_kernsmith(a, b):
    """symv reads half the matrix. The scalars stay on the device, so the loop never waits."""
    x, gradient, direction, image = (ks.empty(b.shape, b.dtype) for _ in range(4))
    norm, previous, curvature, factor = (ks.empty((), b.dtype) for _ in range(4))
    zeros = ks.asarray(np.zeros(b.shape, b.dtype))
    # A quotient is the solution of a triangular system of one equation.
    quotient, by_curvature, by_previous = factor[None], curvature[None, None], previous[None, None]
    divide = ks.plan(ks.blas.trsv, by_curvature, quotient)
    assign = ks.plan(ks.copy, norm, factor)
    multiply = ks.plan(ks.blas.symv, a, direction, image)
    dot = ks.plan(ks.blas.dot, direction, image, curvature)
    add_scaled = ks.plan(ks.blas.axpy, direction, x, alpha=factor)
    scale = ks.plan(ks.blas.scal, direction, alpha=factor)
    subtract = ks.plan(ks.blas.axpy, gradient, direction, alpha=-1)

    def run(steps):
        for source, target in ((zeros, x), (zeros, gradient), (b, direction)):
            ks.copy(source, target)
        subtract(b, gradient)
        dot(b, b, norm)
        for _ in range(steps):
            dot(direction, multiply(a, direction, image), curvature)
            assign(assign(norm, previous), factor)
            divide(by_curvature, quotient)
            add_scaled(direction, x)
            add_scaled(image, gradient)
            assign(dot(gradient, gradient, norm), factor)
            divide(by_previous, quotient)
            subtract(gradient, scale(direction))
        return x

    return run


def noisy_samples(size):
    """The covariance of their values, and the values."""
    random = np.random.default_rng(0)
    times = np.sort(random.uniform(0, size / 4, size))
    covariance = np.exp(-np.minimum(abs(times[:, None] - times), 50))
    covariance[np.diag_indices(size)] += 1
    return covariance, np.sin(times) + random.standard_normal(size)


if __name__ == "__main__":
    given = settings(__doc__, cpu_size=4000, gpu_size=8000, steps=50)
    compare(original, with_kernsmith, noisy_samples(given.size), given.steps, tolerance=1e-8)
