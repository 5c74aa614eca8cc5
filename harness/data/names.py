"""Teach a model to read names that it has never seen.

With few businesses of one kind, a model learns their names by heart and nothing about new ones.
So training sometimes hides a name's own words, and keeps those that it shares with others.
"""

from collections import Counter
from collections.abc import Container, Iterable

import numpy as np

from harness.data.keywords import words

_SHARED_BY = 3
_EXCERPT = 200  # Characters. Splitting each whole text would slow every step.


def shared_words(names: Iterable[str]) -> list[str]:
    counts = Counter(word for name in set(names) for word in set(name.casefold().split()))
    return sorted(word for word, count in counts.items() if count >= _SHARED_BY)


class Disguiser:
    def __init__(self, names: Iterable[str | None], shared: Container[str]) -> None:
        self._shared = shared
        every = {word for name in set(names) for word in (name or "").split()}
        self._strangers = sorted(word for word in every if word.casefold() not in shared)

    def __call__(self, name: str, text: str, rng: np.random.Generator) -> str:
        """Words of the text teach what a word says of the topic, and other names' words that a
        strange one says nothing."""
        start = rng.integers(max(len(text) - _EXCERPT, 0) + 1)
        whole = words(text[start : start + _EXCERPT])[bool(start) : -1 if start else None]
        topical = [word.capitalize() for word in whole if 3 <= len(word) <= 20]
        sources = [source for source in (topical, self._strangers) if source] or [name.split()]

        def draw(source: list[str]) -> str:
            return source[rng.integers(len(source))]

        # A word that the text repeats stays too, or the model would learn to make names up.
        kept = [
            word
            if word.casefold() in self._shared or word in text
            else draw(sources[rng.integers(len(sources))])
            for word in name.split()
        ]
        return " ".join([*(draw(sources[-1]) for _ in range(rng.integers(2))), *kept])
