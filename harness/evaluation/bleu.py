"""BLEU against a pool of references that all the texts share."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from harness.evaluation.bootstrap import Estimate, bootstrap, divide, ratio
from harness.evaluation.words import Ngrams, Words, look_up, run_starts

ORDERS = 5
PHRASE_WORDS = 3
SMALLEST_CATEGORY = 10


class Pool:
    """For each n-gram its two highest counts in any one text, so that a text can be left out."""

    def __init__(self, texts: Sequence[Words]) -> None:
        ngrams = Ngrams(texts)
        self._tables = [self._top_two(*ngrams.counted(n)) for n in range(1, ORDERS + 1)]

    @staticmethod
    def _top_two(
        hashes: np.ndarray, owners: np.ndarray, counts: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        order = np.lexsort((-counts, hashes))
        hashes, owners, counts = hashes[order], owners[order], counts[order]
        is_first = run_starts(hashes)
        runner_up = np.append(np.where(is_first, 0, counts), 0)[1:]
        return hashes[is_first], owners[is_first], counts[is_first], runner_up[is_first]

    def match(self, texts: Sequence[Words], left_out: Sequence[int]) -> np.ndarray:
        """A row a text: five clipped match counts, then five totals.

        Text i is matched against the pool without the pool's text `left_out[i]`.
        """
        ngrams = Ngrams(texts)
        matches = []
        for order, (known, best_owner, best, runner_up) in enumerate(self._tables, start=1):
            hashes, owners, counts = ngrams.counted(order)
            found, places = look_up(known, hashes)
            is_left_out = best_owner[places] == np.asarray(left_out)[owners[found]]
            allowed = np.where(is_left_out, runner_up[places], best[places])
            matches.append(ngrams.per_text(owners[found], np.minimum(counts[found], allowed)))
        return np.column_stack(matches + [ngrams.totals(n) for n in range(1, ORDERS + 1)])


class CategoryPools:
    """Held-out texts by category. A rare category, or none, is matched against all the texts."""

    def __init__(self, texts: Sequence[Words], categories: Sequence[str | None]) -> None:
        # Equal texts share a place, so leaving one out leaves out its duplicates too.
        self._texts = [tuple(words) for words in texts]
        places: dict[str | None, dict[tuple[str, ...], int]] = defaultdict(dict)
        for text, category in zip(self._texts, categories, strict=True):
            for key in (category, None):
                places[key].setdefault(text, len(places[key]))
        self._keys = [c if len(places[c]) >= SMALLEST_CATEGORY else None for c in categories]
        self._places = {key: places[key] for key in set(self._keys)}
        self._pools = {key: Pool([list(text) for text in places[key]]) for key in self._places}

    def match(self, texts: Sequence[Words]) -> np.ndarray:
        """As `Pool.match`, where text i stands in for held-out text i, which is left out."""
        counts = np.zeros((len(texts), 2 * ORDERS))
        for key, pool in self._pools.items():
            members = [i for i in range(len(texts)) if self._keys[i] == key]
            left_out = [self._places[key][self._texts[i]] for i in members]
            if members:
                counts[members] = pool.match([texts[i] for i in members], left_out)
        return counts

    def mean_size(self, count: int) -> int:
        """How many references each of the first `count` texts meets, on average."""
        return round(sum(len(self._places[key]) - 1 for key in self._keys[:count]) / count)


def precisions(sums: np.ndarray) -> np.ndarray:
    return divide(sums[..., :ORDERS], sums[..., ORDERS:])


def geometric_mean(values: np.ndarray) -> np.ndarray:
    return np.prod(values, axis=-1) ** (1 / values.shape[-1])


def bleu5(counts: np.ndarray) -> Estimate:
    """No brevity penalty: a large pool holds a reference of nearly every length."""
    return bootstrap(counts, lambda sums: geometric_mean(precisions(sums)))


def familiar_phrases(counts: np.ndarray) -> Estimate:
    """Steadier than BLEU5, which a few chance 5-grams decide when the pool is small."""
    return ratio(counts[:, PHRASE_WORDS - 1], counts[:, ORDERS + PHRASE_WORDS - 1])


def self_bleu(texts: Sequence[Words]) -> Estimate:
    """BLEU5 of each text against the others: 1 when they are all the same."""
    counts = Pool(texts).match(texts, range(len(texts)))
    # Texts too short for 5-grams can still be all the same.
    orders = max(np.count_nonzero(counts[:, ORDERS:].sum(axis=0)), 1)
    return bootstrap(counts, lambda sums: geometric_mean(precisions(sums)[:, :orders]))
