"""Tokenise a corpus, each distinct word once."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from harness.data.tokenizer import Tokenizer

_STARTS_A_WORD = np.arange(256) > ord(" ")
_STARTS_A_WORD[[0xC2, 0xE1, 0xE2, 0xE3]] = False  # Other kinds of space begin with these bytes.
_REMEMBERED_BYTES = 2_000_000
_TOKENS = pa.list_(pa.int32())


class BulkEncoder:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._known = pa.array([], pa.large_string()), pa.array([], _TOKENS)

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        """What `Tokenizer.encode` gives, if no token reaches over the start of a word."""
        led = [(self._tokenizer.lead + text).encode() for text in texts]
        data = np.frombuffer(b"".join(led), np.uint8)
        bounds = np.cumsum([0, *map(len, led)])
        is_cut = np.zeros(len(data) + 1, bool)
        is_cut[:-2] = (data[:-1] == ord(" ")) & _STARTS_A_WORD[data[1:]]
        is_cut[bounds] = True
        cuts = np.flatnonzero(is_cut)
        buffers = pa.py_buffer(cuts), pa.py_buffer(data)
        words = pa.LargeStringArray.from_buffers(len(cuts) - 1, *buffers)
        tokens = self._tokens(words)
        ends = tokens.offsets.to_numpy()[cuts.searchsorted(bounds[1:-1])]
        return np.split(tokens.values.to_numpy(), ends)

    def _tokens(self, words: pa.Array) -> pa.ListArray:
        known, table = self._known  # One pair, since threads share it.
        found = pa.concat_arrays([known, words]).dictionary_encode()
        new = self._tokenizer.encode(found.dictionary[len(known) :].to_pylist(), lead=False)
        table = pa.concat_arrays([table, pa.array(new, _TOKENS)])
        if found.dictionary.nbytes < _REMEMBERED_BYTES:
            self._known = found.dictionary, table
        return table.take(found.indices[len(known) :])
