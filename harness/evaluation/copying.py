"""Which words of some texts were lifted from the training set.

The texts are indexed and the training set streams past them, so memory follows the texts alone.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from harness.evaluation.words import Ngrams, Words, look_up, run_starts, split_words, word_spans

SPAN_WORDS = 8
_CHUNK_WORDS = 50_000


@dataclass(frozen=True)
class Traced:
    """A text, and what of it the training set holds."""

    text: str
    words: Words
    copied: np.ndarray  # a flag a word
    verbatim: bool  # the whole text is a training text, however short

    def spans(self) -> list[tuple[int, int]]:
        """The copied stretches, as character offsets."""
        places = word_spans(self.text)
        flags = np.concatenate([[False], self.copied | self.verbatim, [False]])
        edges = np.flatnonzero(run_starts(flags)[1:]).reshape(-1, 2)
        return [(places[first][0], places[end - 1][1]) for first, end in edges]


def trace(texts: Sequence[str], training: Iterable[str]) -> tuple[list[Traced], int]:
    """Trace each text, and count the training texts that were searched."""
    split = [split_words(text) for text in texts]
    ngrams = Ngrams(split)
    hashes, _ = ngrams.of_order(SPAN_WORDS)
    wanted, kinds = np.unique(hashes, return_inverse=True)
    seen = np.zeros(len(wanted), dtype=bool)
    unseen_texts = {tuple(words) for words in split}
    searched = 0
    for chunk in _chunks(training):
        # Sorted look-ups are several times as fast.
        seen[look_up(wanted, np.sort(Ngrams(chunk).of_order(SPAN_WORDS)[0]))[1]] = True
        unseen_texts.difference_update(map(tuple, chunk))
        searched += len(chunk)

    traced = []
    starts_by_text = np.split(seen[kinds], np.cumsum(ngrams.totals(SPAN_WORDS))[:-1])
    for text, words, starts in zip(texts, split, starts_by_text, strict=True):
        copied = np.zeros(len(words), dtype=bool)
        for start in np.flatnonzero(starts):
            copied[start : start + SPAN_WORDS] = True
        traced.append(Traced(text, words, copied, bool(words) and tuple(words) not in unseen_texts))
    return traced, searched


def _chunks(texts: Iterable[str]) -> Iterator[list[Words]]:
    chunk: list[Words] = []
    size = 0
    for text in texts:
        chunk.append(split_words(text))
        size += len(chunk[-1]) + 1
        if size >= _CHUNK_WORDS:
            yield chunk
            chunk, size = [], 0
    yield chunk
