"""Everything fitted to the data that a model needs: its tokenizer and its columns."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import safetensors.numpy

from harness import storage
from harness.data.rows import Schema
from harness.data.tokenizer import Tokenizer


@dataclass
class Vocabulary:
    tokenizer: Tokenizer
    schema: Schema
    vectors: dict[str, np.ndarray] = field(default_factory=dict)
    """The word2vec vectors of a keyword column's `values`."""

    def save(self, url: str) -> None:
        storage.write_bytes(storage.join(url, "tokenizer.json"), self.tokenizer.definition.encode())
        storage.write_json(storage.join(url, "schema.json"), self.schema.model_dump())
        vectors = safetensors.numpy.save(self.vectors)
        storage.write_bytes(storage.join(url, "vectors.safetensors"), vectors)

    @classmethod
    def load(cls, url: str) -> Self:
        return cls(
            Tokenizer(storage.read_bytes(storage.join(url, "tokenizer.json")).decode()),
            Schema.model_validate(storage.read_json(storage.join(url, "schema.json"))),
            safetensors.numpy.load(storage.read_bytes(storage.join(url, "vectors.safetensors"))),
        )
