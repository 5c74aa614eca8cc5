"""Required and banned words, matched on bytes so that no way of spelling one slips through."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from harness.data.tokenizer import END, Tokenizer

DISCOURAGED = 1000.0
"""Nats. Unlike a ban, it leaves a way on when every token breaks some rule."""
_FIRST_PUSH, _PUSH_A_STEP = 3.0, 0.1
_BOUNDARY = frozenset(byte for byte in range(256) if not bytes([byte]).isalnum())


class Matcher:
    """An automaton that finds one whole word, in any case of its ASCII letters."""

    def __init__(self, tokenizer: Tokenizer, word: str) -> None:
        spelled = [{*bytes([byte]).lower(), *bytes([byte]).upper()} for byte in word.encode()]
        # Scripts without spaces have no boundaries to ask for.
        before, after = ([_BOUNDARY] * edge.isascii() for edge in (word[0], word[-1]))
        pattern = [*before, *spelled, *after]
        self.length = len(pattern)
        fits = [sum(1 << i for i, set_ in enumerate(pattern) if b in set_) for b in range(256)]
        whole = 1 << (self.length - 1)

        # A state has a bit for each length of the pattern that the text ends in.
        states, by_byte = [len(before)], []
        for state in states:
            reached = [whole if state & whole else (2 * state + 1) & fit for fit in fits]
            states += sorted(set(reached) - set(states))
            by_byte.append([states.index(target) for target in reached])
        table = np.array(by_byte)
        moves = np.arange(len(states))[:, None].repeat(tokenizer.size, 1)
        pieces = _byte_matrix(tokenizer)
        for column in pieces.T:
            moves[:, column >= 0] = table[moves[:, column >= 0], column[column >= 0]]
        self.moves = torch.from_numpy(moves)
        self.progress = torch.tensor([state.bit_length() for state in states])
        self.found = self.progress[self.moves] == self.length
        # After the word's last piece, only a made-up longer word could avoid it.
        cornered = self.found[:, END][self.moves] & torch.from_numpy((pieces >= 0).sum(1) > 1)
        self.forbidden = (self.found | cornered) & (self.progress < self.length)[:, None]


@functools.lru_cache(8)
def _byte_matrix(tokenizer: Tokenizer) -> np.ndarray:
    """Each token's bytes, padded with -1. The end of the text is a boundary."""
    matrix = np.full((tokenizer.size, max(map(len, tokenizer.pieces))), -1, np.int16)
    for token, piece in enumerate(tokenizer.pieces):
        matrix[token, : len(piece)] = list(piece)
    matrix[END, 0] = 0
    return matrix


_matcher = functools.lru_cache(256)(Matcher)


class WordRules:
    """`states` is (B, K, words), on the CPU."""

    def __init__(
        self, tokenizer: Tokenizer, required: Sequence[str], banned: Sequence[str]
    ) -> None:
        cases = {case for word in banned for case in (word, word.lower(), word.capitalize())}
        self._required = [_matcher(tokenizer, word) for word in required]
        self._banned = [_matcher(tokenizer, word.lower()) for word in banned if word.isascii()]
        self._banned += [_matcher(tokenizer, word) for word in sorted(cases) if not word.isascii()]
        self._all = self._required + self._banned
        self.count = len(self._all)
        self.least_tokens = sum(matcher.length for matcher in self._required)

    def advance(self, states: Tensor, tokens: Tensor) -> Tensor:
        tokens = tokens.cpu()
        return torch.stack([m.moves[states[..., i], tokens] for i, m in enumerate(self._all)], 2)

    def bias(self, states: Tensor, step: int, steps_left: int) -> Tensor:
        """(B, K, V). The push towards a missing word grows, and at the last moment it is forced."""
        bias = torch.zeros(*states.shape[:2], self._all[0].moves.shape[1])
        waiting = torch.ones(states.shape[:2], dtype=torch.bool)
        for i, matcher in enumerate(self._required):
            state = states[..., i]
            gain = matcher.progress[matcher.moves[state]] - matcher.progress[state][..., None]
            bias += gain * ((_FIRST_PUSH + _PUSH_A_STEP * step) / matcher.length)
            bias[..., END].masked_fill_(~matcher.found[state, END], -torch.inf)
            if steps_left <= self.least_tokens:
                forced = waiting & (matcher.progress[state] < matcher.length)
                bias -= DISCOURAGED * (forced[..., None] & (gain <= 0))
                waiting &= ~forced
        for i, matcher in enumerate(self._banned, len(self._required)):
            bias -= 4 * DISCOURAGED * matcher.forbidden[states[..., i]]
        return bias
