"""Tokenise a shard's texts, each distinct word once."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from harness.data.tokenizer import Tokenizer

_STARTS_A_WORD = np.arange(256) > ord(" ")
_STARTS_A_WORD[[0xC2, 0xE1, 0xE2, 0xE3]] = False  # Other kinds of space begin with these bytes.


def encode(tokenizer: Tokenizer, texts: Sequence[str]) -> list[np.ndarray]:
    """What `tokenizer.encode` gives, if none of its tokens reaches over the start of a word."""
    led = [(tokenizer.lead + text).encode() for text in texts]
    data = np.frombuffer(b"".join(led), np.uint8)
    bounds = np.cumsum([0, *map(len, led)])
    is_cut = np.zeros(len(data) + 1, bool)
    is_cut[:-2] = (data[:-1] == ord(" ")) & _STARTS_A_WORD[data[1:]]
    is_cut[bounds] = True
    cuts = np.flatnonzero(is_cut)
    words = pa.LargeStringArray.from_buffers(len(cuts) - 1, pa.py_buffer(cuts), pa.py_buffer(data))
    found = words.dictionary_encode()
    distinct = tokenizer.encode(found.dictionary.to_pylist(), lead=False)
    tokens = pa.array(distinct, pa.list_(pa.int32())).take(found.indices)
    ends = tokens.offsets.to_numpy()[cuts.searchsorted(bounds[1:-1])]
    return np.split(tokens.values.to_numpy(), ends)
