"""A Gaussian process that predicts a config's speed from those of the configs tried. It knows no family."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from math import log2
from typing import Any

import numpy as np

from ..core.dtypes import HostArray

_PLAIN_WEIGHT, _PAIRED_WEIGHT, _NOISE = 0.25, 0.15, 0.03
"""Expected before any trial: of all the plain features together, of all the paired ones, and of noise."""
_SPREAD = 0.8
"""How far the logarithms of those are expected to stray."""
_MOST_PAIRED = 12


class Features:
    """Numbers for configs. Sizes count by their logarithms, and so do the products and ratios of two sizes,
    because speed depends on such things as the threads in a group and the work of a thread."""

    def __init__(self, configs: Sequence[Mapping[str, Any]]) -> None:
        names = sorted({name for config in configs for name in config})
        values = {name: sorted({_value(config, name) for config in configs}, key=repr) for name in names}
        self._values = {name: each for name, each in values.items() if len(each) > 1}
        plain = self._plain(configs)
        counts = [len(np.unique(column)) for column in plain.T]
        sizes = sorted((i for i, count in enumerate(counts) if count > 2), key=lambda i: -counts[i])
        self._pairs = np.array(list(combinations(sizes[:_MOST_PAIRED], 2)), int).reshape(-1, 2).T
        both = self._with_pairs(plain)
        self._mean, deviation = both.mean(axis=0), both.std(axis=0)
        self._scale = np.where(deviation > 1e-9, deviation, np.inf)
        groups = (_PLAIN_WEIGHT, plain.shape[1]), (_PAIRED_WEIGHT, both.shape[1] - plain.shape[1])
        self.weights = np.concatenate([np.full(count, weight / max(1, count)) for weight, count in groups])

    def __call__(self, configs: Sequence[Mapping[str, Any]]) -> HostArray:
        features: HostArray = (self._with_pairs(self._plain(configs)) - self._mean) / self._scale
        return features.astype(np.float32)

    def _plain(self, configs: Sequence[Mapping[str, Any]]) -> HostArray:
        columns = [np.zeros((len(configs), 0))]
        for name, known in self._values.items():
            given = [_value(config, name) for config in configs]
            codes = {value: _encode(value, known) for value in set(given)}
            columns.append(np.array([codes[value] for value in given]))
        return np.hstack(columns)

    def _with_pairs(self, plain: HostArray) -> HostArray:
        first, second = plain[:, self._pairs[0]], plain[:, self._pairs[1]]
        return np.hstack([plain, first + second, first - second])


def _value(config: Mapping[str, Any], name: str) -> Any:
    """Another tool's may be anything that JSON holds. What is no ordinary number counts as a label."""
    value = config.get(name)
    if isinstance(value, tuple):
        return value if all(isinstance(part, int) for part in value) else repr(value)
    is_ordinary = isinstance(value, int | float) and (value == 0 or 1e-30 < abs(value) < 1e30)
    return value if is_ordinary or isinstance(value, str | None) else repr(value)


def _encode(value: Any, known: Sequence[Any]) -> list[float]:
    if all(isinstance(each, int | float | None) for each in known):  # None is a kernel without the parameter
        known = [each for each in known if each is not None]
        number, smallest = (
            value if isinstance(value, int | float) else known[0],
            min((each for each in known if each > 0), default=1),
        )
        return [number if min(known) < 0 else log2(max(number, smallest / 2))]
    if all(
        isinstance(each, tuple) and all(isinstance(part, int) and part > 0 for part in each) for each in known
    ):
        sizes = [log2(part) for part in value or (1,)]
        return [len(sizes), sizes[0], sizes[-1], max(sizes), min((size for size in sizes if size), default=0)]
    return [float(value == each) for each in known]


class Surrogate:
    """A Matern 3/2 covariance with one weight for each feature, learned a few gradient steps at a time."""

    def __init__(self, weights: HostArray) -> None:
        self._expected = np.log(np.append(weights, _NOISE))
        self._logs = self._expected.copy()
        self._momentum, self._energy, self._steps = np.zeros_like(self._logs), np.zeros_like(self._logs), 0

    def learn(self, x: HostArray, y: HostArray, steps: int) -> None:
        """Climb the posterior of the weights by Adam's rule, the covariance's scale being profiled out."""
        x = x.astype(float)
        for _ in range(steps):
            self.condition(x, y)
            pull = np.outer(self._alpha, self._alpha) / self._variance - self._inverse
            tension = pull * -1.5 * np.exp(-self._distances(x, x))
            by_weight = tension.sum(axis=1) @ x**2 - np.einsum("ij,ij->j", x, tension @ x)
            gradient = np.append(by_weight, np.trace(pull) / 2) * np.exp(self._logs)
            gradient -= (self._logs - self._expected) / _SPREAD**2
            self._steps += 1
            self._momentum += 0.2 * (gradient - self._momentum)
            self._energy += max(0.05, 1 / self._steps) * (gradient**2 - self._energy)
            self._logs += 0.15 * self._momentum / (np.sqrt(self._energy) + 1e-9)

    def condition(self, x: HostArray, y: HostArray) -> None:
        self._x, self._centre = x.astype(float), y.mean()
        noise = (np.exp(self._logs[-1]) + 1e-4) * np.eye(len(y))
        self._inverse = np.linalg.inv(self._covariance(self._x, self._x) + noise)
        self._alpha = self._inverse @ (y - self._centre)
        self._variance = (y - self._centre) @ self._alpha / len(y) + 1e-12

    def predict(self, x: HostArray) -> tuple[HostArray, HostArray]:
        """The mean and the standard deviation."""
        covariance = self._covariance(x, self._x.astype(x.dtype))
        unexplained = 1 - np.einsum("ij,ij->i", covariance @ self._inverse.astype(x.dtype), covariance)
        return self._centre + covariance @ self._alpha.astype(x.dtype), np.sqrt(
            self._variance * np.maximum(unexplained, 1e-6)
        )

    def _covariance(self, first: HostArray, second: HostArray) -> HostArray:
        distances = self._distances(first, second)
        covariance: HostArray = (1 + distances) * np.exp(-distances)
        return covariance

    def _distances(self, first: HostArray, second: HostArray) -> HostArray:
        weights = np.exp(self._logs[:-1]).astype(first.dtype)
        squares = first**2 @ weights[:, None] + second**2 @ weights - 2 * first @ (second * weights).T
        distances: HostArray = np.sqrt(3 * np.maximum(squares, 0))
        return distances
