"""sacrebleu's BLEU and chrF, for tasks where each input has its own references."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from harness.evaluation.bootstrap import Estimate, bootstrap
from harness.evaluation.results import ReferenceScores


def score_against_references(
    outputs: Sequence[str], references: Sequence[Sequence[str]], *, lowercase: bool, tokenize: str
) -> ReferenceScores:
    """`references[i]` holds every reference of `outputs[i]`; their number may vary."""
    if not outputs:
        return ReferenceScores()
    # sacrebleu skips None, whereas an empty string would count as a very short reference.
    streams = list(zip_longest(*references))
    scores = ReferenceScores(inputs=len(outputs))
    metrics = {
        "bleu": BLEU(lowercase=lowercase, tokenize=tokenize, force=True),
        "chrf": CHRF(lowercase=lowercase),
    }
    for name, metric in metrics.items():
        estimate = _estimate(metric, outputs, streams)
        setattr(scores, name, estimate.value)
        scores.intervals[name] = estimate.interval
        scores.signatures[name] = str(metric.get_signature())
    return scores


def _estimate(metric: Any, outputs: Sequence[str], streams: Sequence[Sequence[str]]) -> Estimate:
    # These are the two steps of `corpus_score`. Its own bootstrap raises a TypeError when some
    # resamples score zero, which those of a weak model do.
    def score(sums: np.ndarray) -> np.ndarray:
        return np.array([metric._compute_score_from_stats(row).score for row in sums.tolist()])

    return bootstrap(np.array(metric._extract_corpus_statistics(outputs, streams)), score)
