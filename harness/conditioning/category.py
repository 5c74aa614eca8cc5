"""One learned vector for each label."""

from collections.abc import Sequence

import torch
from torch import nn

from harness.conditioning.base import Condition, Encoder, Features


class CategoryEncoder(Encoder):
    def build(self, width: int) -> None:
        self.embedding = nn.Embedding(max(len(self.column.values), 1), width)

    def features(self, cells: Sequence[str | None]) -> Features:
        found = [None if cell is None else self.column.find(cell) for cell in cells]
        return {"label": torch.tensor([-1 if i is None else i for i in found])}

    def forward(self, features: Features, embed: nn.Module) -> Condition:
        label = features["label"]
        return Condition.of_vector(self.embedding(label.clamp(min=0)), label >= 0)
