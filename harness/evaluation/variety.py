"""How much texts repeat themselves and each other."""

import numpy as np

from harness.evaluation.bootstrap import Estimate, ratio
from harness.evaluation.words import Ngrams

LOOP_ORDER = 4


def repetition(ngrams: Ngrams) -> Estimate:
    """The share of word 4-grams that already occurred in the same text."""
    _, owners, counts = ngrams.counted(LOOP_ORDER)
    return ratio(ngrams.per_text(owners, counts - 1), ngrams.totals(LOOP_ORDER))


def distinct(ngrams: Ngrams, order: int) -> Estimate:
    """Different n-grams over all n-grams, in all the texts together."""
    hashes, owners = ngrams.of_order(order)
    _, kinds, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    # An n-gram's occurrences share its credit, so a text drawn twice is not taken for a repeat.
    return ratio(ngrams.per_text(owners, 1 / counts[kinds]), ngrams.totals(order))
