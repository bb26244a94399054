"""Follow a trapped condensate by the split-step Fourier method, a pseudo-spectral solver.

The Gross-Pitaevskii equation is i dpsi/dt = -laplacian(psi) / 2 + (V + g |psi|^2) psi.
"""

import numpy as np
from comparison import compare, fft, settings, xp

import kernsmith as ks

DT, COUPLING, WIDTH = 0.002, 20.0, 16


def original(psi, potential, drift, steps):
    for _ in range(steps):
        psi = psi * xp.exp(-1j * DT * (potential + COUPLING * xp.abs(psi) ** 2))
        psi = fft.ifft2(fft.fft2(psi, overwrite_x=True) * drift, overwrite_x=True)
    return psi


def kick(value, index, potential, dt, coupling):
    density = ks.math.real(value) ** 2 + ks.math.imag(value) ** 2
    return value * ks.math.exp(-1j * dt * (potential[index] + coupling * density))


def with_kernsmith(psi, potential, drift):
    """A whole step is one filter, which applies the kick as it loads."""
    states = [ks.empty(psi.shape, psi.dtype) for _ in range(2)]
    advance = ks.plan(
        ks.fft.filter, psi, drift, axes=(0, 1), out=states[0], load=(kick, potential, DT, COUPLING)
    )

    def run(steps):
        state = psi
        for step in range(steps):
            state = advance(state, drift, potential, out=states[step % 2])
        return state

    return run


def displaced_cloud(size):
    """The wave function, the trap, and one step of free motion as a factor on the spectrum."""
    x, k = np.linspace(-WIDTH / 2, WIDTH / 2, size, False), 2 * np.pi * np.fft.fftfreq(size, WIDTH / size)
    psi = np.exp(-((x[:, None] - 1) ** 2 + x**2) / 2 + 1j * x) / np.sqrt(np.pi)
    potential = (x[:, None] ** 2 + x**2) / 2
    drift = np.exp(-0.5j * DT * (k[:, None] ** 2 + k**2))
    return psi.astype(np.complex64), potential.astype(np.float32), drift.astype(np.complex64)


if __name__ == "__main__":
    given = settings(__doc__, cpu_size=512, gpu_size=2048, steps=100)
    compare(original, with_kernsmith, displaced_cloud(given.size), given.steps, tolerance=1e-3)
