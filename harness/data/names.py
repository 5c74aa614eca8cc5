"""Teach a model to read names that it has never seen.

With few businesses of one kind, a model learns their names by heart and nothing about new ones.
So training sometimes hides a name's own words, and keeps those that it shares with others.
"""

from collections import Counter
from collections.abc import Container, Iterable

import numpy as np

from harness.data.keywords import words

_SHARED_BY = 3


def shared_words(names: Iterable[str]) -> list[str]:
    counts = Counter(word for name in set(names) for word in set(name.casefold().split()))
    return sorted(word for word, count in counts.items() if count >= _SHARED_BY)


def disguise(name: str, text: str, shared: Container[str], rng: np.random.Generator) -> str:
    """The name, with words of the text in place of its own. Those still tell the truth about it."""
    borrowed = [word for word in words(text[:2000]) if 3 <= len(word) <= 20] or name.split()
    return " ".join(
        word if word.casefold() in shared else borrowed[rng.integers(len(borrowed))].capitalize()
        for word in name.split()
    )
