"""Intervals for any score that is a function of counts summed over texts."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

RESAMPLES = 2000
CONFIDENCE = 0.95
_BLOCK_DRAWS = 20_000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def interval(self) -> tuple[float, float]:
        return self.low, self.high


def bootstrap(
    counts: np.ndarray, score: Callable[[np.ndarray], np.ndarray], confidence: float = CONFIDENCE
) -> Estimate:
    """A percentile interval. `counts` has a row a text; `score` maps rows of sums to scores."""
    counts = np.asarray(counts, dtype=np.float64)
    sums = np.concatenate([drawn @ counts for drawn in _resamples(len(counts))])
    low, high = np.quantile(score(sums), [(1 - confidence) / 2, (1 + confidence) / 2])
    return Estimate(float(score(counts.sum(axis=0, keepdims=True))[0]), float(low), float(high))


def _resamples(texts: int) -> Iterator[np.ndarray]:
    """How often each text is drawn, a row a resample, in blocks that keep memory small."""
    random, block = np.random.default_rng(0), max(_BLOCK_DRAWS // texts, 1)
    for start in range(0, RESAMPLES, block):
        rows = min(block, RESAMPLES - start)
        cells = random.integers(texts, size=(rows, texts)) + texts * np.arange(rows)[:, None]
        yield np.bincount(cells.ravel(), minlength=cells.size).reshape(rows, texts)


def divide(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    """Parts over wholes, and 0 where there is no whole."""
    return np.divide(parts, wholes, out=np.zeros(np.shape(parts)), where=wholes > 0)


def ratio(parts: np.ndarray, wholes: np.ndarray, confidence: float = CONFIDENCE) -> Estimate:
    counts = np.column_stack([parts, wholes])
    return bootstrap(counts, lambda sums: divide(sums[:, 0], sums[:, 1]), confidence)


def mean(values: np.ndarray, confidence: float = CONFIDENCE) -> Estimate:
    return ratio(values, np.ones(len(values)), confidence)
