"""The signed sum of word vectors: learned token embeddings, or word2vec's."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from harness.conditioning.base import Condition, Encoder, Features, pad
from harness.data import keywords
from harness.data.cleaning import clean


class KeywordsEncoder(Encoder):
    def build(self, width: int) -> None:
        self.vectors = self.vocabulary.vectors.get(self.name)
        if self.vectors is not None:
            self.project = nn.Linear(self.vectors.shape[1], width, bias=False)
        known = self.column.values
        self.capitalised = 2 * sum(word.istitle() for word in known) > len(known)

    def features(self, cells: Sequence[str | None]) -> Features:
        rows = [
            [(self._spell(w), sign) for w, sign in keywords.parse(cell or "")] for cell in cells
        ]
        encoded = iter(self.vocabulary.tokenizer.encode([word for row in rows for word, _ in row]))
        # Each word becomes its tokens, and each token carries its word's sign.
        flat = [
            [
                (token, sign, word, len(tokens))
                for word, sign in row
                for tokens in [next(encoded)]
                for token in tokens
            ]
            for row in rows
        ]
        features = {
            "tokens": pad([[token for token, *_ in row] for row in flat]),
            "signs": pad([[sign for _, sign, *_ in row] for row in flat], np.float32),
        }
        if self.vectors is not None:
            vectors = np.zeros((*features["tokens"].shape, self.vectors.shape[1]), np.float32)
            for i, row in enumerate(flat):
                for j, (_, _, word, parts) in enumerate(row):
                    if (index := self.column.find(word)) is not None:
                        vectors[i, j] = self.vectors[index] / parts
            features["vectors"] = torch.from_numpy(vectors)
        return features

    def _spell(self, word: str) -> str:
        """As the corpus would write it, so that `sale` finds the tokens of "Sale"."""
        word = clean(word, self.data)
        if (index := self.column.find(word)) is not None:
            usual = self.column.values[index]
            return usual if word.islower() else word
        return word.capitalize() if self.capitalised and word.islower() else word

    def forward(self, features: Features, embed: nn.Module) -> Condition:
        tokens, signs = features["tokens"], features["signs"]
        words = embed(tokens) if self.vectors is None else self.project(features["vectors"])
        sequence = words * signs[..., None]
        return Condition(sequence, signs != 0, tokens * (signs > 0), sequence.sum(1))
