"""A standardised number, through waves of several lengths so that near values can differ."""

from collections.abc import Sequence

import torch
from torch import nn

from harness.conditioning.base import Condition, Encoder, Features

FREQUENCIES = (0.5, 1.0, 2.0, 4.0, 8.0)


class NumberEncoder(Encoder):
    def build(self, width: int) -> None:
        self.project = nn.Linear(1 + 2 * len(FREQUENCIES), width)

    def features(self, cells: Sequence[str | None]) -> Features:
        mean, deviation = self.column.mean, self.column.deviation
        standard = [0.0 if cell is None else (float(cell) - mean) / deviation for cell in cells]
        # asinh is linear near the mean, and keeps an outlier from swamping the model.
        value = torch.tensor(standard, dtype=torch.float64).asinh().float()[:, None]
        angles = value * torch.tensor(FREQUENCIES)
        return {
            "waves": torch.cat([value, angles.sin(), angles.cos()], 1),
            "given": torch.tensor([cell is not None for cell in cells]),
        }

    def forward(self, features: Features, embed: nn.Module) -> Condition:
        return Condition.of_vector(self.project(features["waves"]), features["given"])
