"""Intervals for any score that is a function of counts summed over texts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

RESAMPLES = 2000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def bootstrap(
    counts: np.ndarray, score: Callable[[np.ndarray], np.ndarray], confidence: float = 0.95
) -> Estimate:
    """A percentile interval. `counts` has a row a text; `score` maps rows of sums to scores."""
    counts = np.asarray(counts, dtype=np.float64)
    texts = len(counts)
    random = np.random.default_rng(0)
    # One resample at a time, so that memory does not depend on their number.
    sums = [
        np.bincount(random.integers(texts, size=texts), minlength=texts) @ counts
        for _ in range(RESAMPLES)
    ]
    low, high = np.quantile(score(np.array(sums)), [(1 - confidence) / 2, (1 + confidence) / 2])
    return Estimate(float(score(counts.sum(axis=0, keepdims=True))[0]), float(low), float(high))


def divide(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    """Parts over wholes, and 0 where there is no whole."""
    return np.divide(parts, wholes, out=np.zeros(np.shape(parts)), where=wholes > 0)


def ratio(parts: np.ndarray, wholes: np.ndarray) -> Estimate:
    return bootstrap(np.column_stack([parts, wholes]), lambda sums: divide(sums[:, 0], sums[:, 1]))


def mean(values: np.ndarray) -> Estimate:
    return ratio(values, np.ones(len(values)))
