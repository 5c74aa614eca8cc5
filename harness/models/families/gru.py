"""Stacked GRUs. The condition's pooled vector is the first layer's initial state."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from harness.conditioning.base import Condition
from harness.config import ModelConfig
from harness.decoding.state import State
from harness.models import base
from harness.models.layers import Dropout


class Config(ModelConfig):
    layers: PositiveInt = 2
    """GRU layers."""
    residual: bool = True
    """Add each layer's input to its output."""


class Decoder(base.Decoder):
    replayable = True

    def __init__(self, config: Config) -> None:
        super().__init__()
        width, self.residual = config.width, config.residual
        self.layers = nn.ModuleList(
            nn.GRU(width, width, batch_first=True) for _ in range(config.layers)
        )
        self.dropout = Dropout(config.dropout)

    def _initial(self, condition: Condition) -> list[Tensor]:
        first = condition.pooled.tanh()  # A GRU's state lies between -1 and 1.
        return [first, *(torch.zeros_like(first) for _ in self.layers[1:])]

    def _run(self, x: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        after = []
        for layer, before in zip(self.layers, states, strict=True):
            output, last = self.layer(layer, x, before[None])
            x = x + self.dropout(output) if self.residual else self.dropout(output)
            after.append(last[0])
        return x, after

    def forward(self, x: Tensor, condition: Condition) -> Tensor:
        return self._run(x, self._initial(condition))[0]

    def start(self, condition: Condition, state: State) -> None:
        state.own["gru"] = torch.stack(self._initial(condition), 1).repeat_interleave(
            state.copies, 0
        )

    def step(self, x: Tensor, state: State) -> Tensor:
        before = [layer.contiguous() for layer in state.own["gru"].unbind(1)]
        output, after = self._run(x.reshape(-1, 1, x.shape[2]), before)
        state.own["gru"] = torch.stack(after, 1)
        return output.view_as(x)
