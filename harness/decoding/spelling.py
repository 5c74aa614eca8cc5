"""An automaton over tokens that keeps a text whole: its prefix, whole characters, not blank."""

import functools

import numpy as np
import torch

from harness.data.tokenizer import END, UNKNOWN, Tokenizer

BANNED = -1
# States 1 to 7 are inside a UTF-8 character. Those after BLANK are inside the prefix.
BETWEEN, BLANK = 0, 8
_HEALED_TOKENS = 4


def _utf8_table() -> list[list[int]]:
    """State and byte to state, after the Unicode standard's well-formed byte sequences."""
    ranges = {
        0: [(0, 0x7F, 0), (0xC2, 0xDF, 1), (0xE0, 0xE0, 4), (0xE1, 0xEF, 2), (0xED, 0xED, 5),
            (0xF0, 0xF0, 6), (0xF1, 0xF3, 3), (0xF4, 0xF4, 7)],
        1: [(0x80, 0xBF, 0)], 2: [(0x80, 0xBF, 1)], 3: [(0x80, 0xBF, 2)],
        4: [(0xA0, 0xBF, 1)], 5: [(0x80, 0x9F, 1)], 6: [(0x90, 0xBF, 2)], 7: [(0x80, 0x8F, 2)],
    }  # fmt: skip
    table = [[BANNED] * 256 for _ in ranges]
    for state, moves in ranges.items():
        for low, high, target in moves:
            table[state][low : high + 1] = [target] * (high + 1 - low)
    return table


_UTF8 = _utf8_table()


def _follow(state: int, data: bytes) -> int:
    for byte in data:
        if (state := _UTF8[state][byte]) == BANNED:
            break
    return state


@functools.lru_cache(8)
def _free_moves(tokenizer: Tokenizer) -> np.ndarray:
    moves = np.full((BLANK + 1, tokenizer.size), BANNED)
    for token, piece in enumerate(tokenizer.pieces):
        if piece.isascii():
            moves[BETWEEN, token] = BETWEEN
        else:
            moves[:BLANK, token] = [_follow(state, piece) for state in range(BLANK)]
        moves[BLANK, token] = BLANK if piece.isspace() else moves[BETWEEN, token]
    moves[BLANK, END] = BANNED
    if tokenizer.has_unknown:
        moves[:, UNKNOWN] = BANNED
    return moves


class Spelling:
    """`forced` tokens come first. After them, `moves[state, token]` is the next state."""

    def __init__(self, tokenizer: Tokenizer, prefix: str) -> None:
        pieces = tokenizer.pieces
        self.forced = tokenizer.encode([prefix])[0]
        # The last word is left to the model, which may finish "pizz" with the token "pizza".
        tail = b""
        for _ in range(0 if tokenizer.has_unknown else _HEALED_TOKENS):
            if self.forced and not tail[:1].isspace():
                tail = pieces[self.forced.pop()] + tail

        def state_after_prefix(more: bytes) -> int:
            return _follow(BETWEEN, more) if prefix.strip() or more.strip() else BLANK

        inside = np.full((len(tail), tokenizer.size), BANNED)
        for at in range(len(tail)):
            rest = tail[at:]
            for token, piece in enumerate(pieces):
                if piece.startswith(rest):
                    inside[at, token] = state_after_prefix(piece[len(rest) :])
                elif piece and rest.startswith(piece):
                    inside[at, token] = BLANK + 1 + at + len(piece)
        self.first_state = BLANK + 1 if tail else state_after_prefix(b"")
        self.least_tokens = len(tail)
        """Enough to spell the rest of the prefix."""
        self.moves = torch.from_numpy(np.concatenate([_free_moves(tokenizer), inside]))
        self.bias = torch.where(self.moves == BANNED, -torch.inf, 0.0)
