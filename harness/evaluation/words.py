"""Words and n-grams as every score counts them: without case or punctuation."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import regex

Words = list[str]

# These scripts put no spaces between words, so each character counts as one.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTERS = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+"
_WORD = regex.compile(rf"[{_UNSPACED}]|{_LETTERS}(?:['’]+{_LETTERS})*", regex.V1)
# The same rule for ASCII bytes, several times as fast: it reads the whole training set.
_ASCII_FOLD = bytes(c if c > 127 or chr(c).isalnum() else 32 for c in range(256)).lower()
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def split_words(text: str) -> Words:
    pieces = text.encode().translate(_ASCII_FOLD, delete=b"'").decode().split()
    if text.isascii():
        return pieces
    words = []
    for piece in pieces:
        if piece.isascii():
            words.append(piece)
        else:
            words += [word.lower().replace("’", "") for word in _WORD.findall(piece)]
    return words


def word_spans(text: str) -> list[tuple[int, int]]:
    """Where each of `split_words(text)` starts and ends."""
    return [match.span() for match in _WORD.finditer(text)]


class Ngrams:
    """The n-grams of many texts as 64-bit hashes, which are comparable within one process."""

    def __init__(self, texts: Sequence[Words]) -> None:
        self.lengths = np.array([len(words) for words in texts], dtype=np.int64)
        self._hashes = np.fromiter(map(hash, chain.from_iterable(texts)), np.int64).view(np.uint64)
        self._owners = np.repeat(np.arange(len(texts)), self.lengths)

    def of_order(self, order: int) -> tuple[np.ndarray, np.ndarray]:
        """Each n-gram's hash and the index of its text, in reading order."""
        count = max(len(self._hashes) - order + 1, 0)
        hashes = self._hashes[:count].copy()
        for offset in range(1, order):
            hashes *= _MIXER
            hashes += self._hashes[offset : offset + count]
        owners = self._owners[:count]
        inside_one_text = owners == self._owners[order - 1 :]
        return hashes[inside_one_text], owners[inside_one_text]

    def counted(self, order: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each text's distinct n-grams, sorted by hash: the hash, the text and the count."""
        hashes, owners = self.of_order(order)
        by_hash = np.argsort(hashes, kind="stable")
        hashes, owners = hashes[by_hash], owners[by_hash]
        starts = np.flatnonzero(run_starts(hashes) | run_starts(owners))
        return hashes[starts], owners[starts], np.diff(starts, append=len(hashes))

    def totals(self, order: int) -> np.ndarray:
        return np.maximum(self.lengths - order + 1, 0)

    def per_text(self, owners: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        return np.bincount(owners, amounts, minlength=len(self.lengths))


def run_starts(values: np.ndarray) -> np.ndarray:
    """True where a value differs from the one before it."""
    starts = np.ones(len(values), dtype=bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def look_up(known: np.ndarray, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of `hashes` are in the sorted array `known`, and where those are in it."""
    places = np.searchsorted(known, hashes)
    found = places < len(known)
    found[found] = known[places[found]] == hashes[found]
    return found, places[found]
