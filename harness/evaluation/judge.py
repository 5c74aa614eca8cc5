"""A classifier that reads a category, or a number's range, from text. It learns from people."""

import re
from collections.abc import Sequence
from typing import TypeGuard

import numpy as np

from harness.evaluation.words import Words

MOST_CLASSES = 50
NUMBER_RANGES = 5


class Judge:
    def __init__(self, texts: Sequence[Words], values: Sequence[str], *, numeric: bool) -> None:
        # scikit-learn takes a second to import, and many runs have no use for it.
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import RidgeClassifier
        from sklearn.pipeline import make_pipeline

        self._edges = _range_edges(values) if numeric else None
        labels = sorted(set(values))
        ordered = numeric or all(re.fullmatch(r"-?\d+(\.\d+)?", label) for label in labels)
        self._places = {
            v: i for i, v in enumerate(sorted(labels, key=float) if ordered else labels)
        }

        count = len(labels) if self._edges is None else len(self._edges) + 1
        distance = np.subtract.outer(np.arange(count), np.arange(count)) / (count - 1)
        self.credit = 1 - distance**2 if ordered else np.eye(count)
        """What reading one class as another earns: four stars for five is nearly right."""

        self._classifier = make_pipeline(
            TfidfVectorizer(analyzer=list, sublinear_tf=True, max_features=50_000),
            RidgeClassifier(alpha=2.0, class_weight="balanced"),
        ).fit(texts, self.classes_of(values))

    @classmethod
    def train(
        cls, texts: Sequence[Words], values: Sequence[str | None], *, numeric: bool
    ) -> "Judge | None":
        """None where there is nothing to tell apart, or too many categories to learn."""
        labelled = [(t, v) for t, v in zip(texts, values, strict=True) if t and v is not None]
        classes = len({float(value) if numeric else value for _, value in labelled})
        if classes < 2 or (classes > MOST_CLASSES and not numeric):
            return None
        return cls([t for t, _ in labelled], [v for _, v in labelled], numeric=numeric)

    def knows(self, value: str | None) -> TypeGuard[str]:
        return value is not None and (self._edges is not None or value in self._places)

    def classes_of(self, values: Sequence[str]) -> np.ndarray:
        if self._edges is None:
            return np.array([self._places[value] for value in values])
        return np.searchsorted(self._edges, [float(value) for value in values])

    def read(self, texts: Sequence[Words]) -> np.ndarray:
        return self._classifier.predict(texts)


def _range_edges(values: Sequence[str]) -> list[float]:
    """The top of each range but the last; the ranges are about equally common."""
    numbers = np.array([float(value) for value in values])
    levels = np.unique(numbers)
    if len(levels) <= NUMBER_RANGES:
        return levels[:-1].tolist()
    edges = np.quantile(numbers, np.arange(1, NUMBER_RANGES) / NUMBER_RANGES, method="lower")
    return np.unique(np.minimum(edges, levels[-2])).tolist()
