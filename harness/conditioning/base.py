"""What every encoder takes and gives. B is rows, S condition positions and D the width."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from harness.config import DataConfig, ModelConfig
from harness.data.vocabulary import Vocabulary

Features = dict[str, Tensor]


@dataclass
class Condition:
    sequence: Tensor  # B, S, D
    mask: Tensor  # B, S: true where the position is real
    tokens: Tensor  # B, S: the token that may be copied from each position, or 0
    pooled: Tensor  # B, D

    @classmethod
    def of_vector(cls, vector: Tensor, given: Tensor) -> Self:
        return cls.of_sequence(vector[:, None], given[:, None])

    @classmethod
    def of_sequence(cls, sequence: Tensor, mask: Tensor, tokens: Tensor | None = None) -> Self:
        pooled = (sequence * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)
        return cls(
            sequence, mask, torch.zeros_like(mask).long() if tokens is None else tokens, pooled
        )


class Encoder(nn.Module):
    """`features` turns cells into tensors, and `forward(features, embed)` those into a `Condition`.

    `embed` is the model's token embedding. A cell of `None` gives an empty mask.
    """

    def __init__(
        self, name: str, vocabulary: Vocabulary, model: ModelConfig, data: DataConfig
    ) -> None:
        super().__init__()
        self.name, self.column = name, vocabulary.schema.columns[name]
        self.vocabulary, self.model, self.data = vocabulary, model, data
        self.build(model.width)

    def build(self, width: int) -> None:
        raise NotImplementedError

    def features(self, cells: Sequence[str | None]) -> Features:
        raise NotImplementedError


def pad(rows: Sequence[Sequence[float] | np.ndarray], dtype: type = np.int64) -> Tensor:
    """Rows of unequal length as one matrix, filled with zeros."""
    matrix: np.ndarray = np.zeros((len(rows), max([1, *map(len, rows)])), dtype)
    for i, row in enumerate(rows):
        matrix[i, : len(row)] = row
    return torch.from_numpy(matrix)
