"""A WaveNet: dilated causal convolutions with gated units, and the condition at every layer."""

from typing import Any

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from harness.conditioning.base import Condition
from harness.config import ModelConfig
from harness.decoding.state import State
from harness.models import base
from harness.models.layers import Dropout, delay, norm, zero_linear


class Config(ModelConfig):
    first_filter: PositiveInt = 2
    """Taps of the first layer."""
    dilations: list[NonNegativeInt] = [2, 4, 8, 16, 32]  # noqa: RUF012
    """One two-tap layer for each entry, after the first layer. 0 is a 1×1 layer."""


class Layer(nn.Module):
    def __init__(self, config: Config, taps: int, dilation: int) -> None:
        super().__init__()
        self.lags = [tap * dilation for tap in range(1, taps)]
        # The convolution is one matrix product over the taps laid side by side.
        self.filter = nn.Linear(taps * config.width, 2 * config.width, bias=False)
        self.condition = nn.Linear(config.width, 2 * config.width)
        self.out = zero_linear(config.width, config.width)
        self.dropout = Dropout(config.dropout)

    def _gate(self, x: Tensor, taps: list[Tensor], bias: Tensor) -> Tensor:
        signal, gate = (self.filter(torch.cat(taps, 2)) + bias).chunk(2, 2)
        return x + self.dropout(self.out(signal.tanh() * gate.sigmoid()))

    def forward(self, x: Tensor, pooled: Tensor, *lags: int) -> Tensor:
        """The lags are arguments, so that layers which differ only in them compile once."""
        h = norm(x)
        return self._gate(x, [h, *(delay(h, lag) for lag in lags)], self.condition(pooled))

    def step(self, x: Tensor, ring: Tensor, bias: Tensor, at: int | Tensor) -> Tensor:
        """`ring` (N, span, D) holds the inputs of the last `span` positions."""
        h, span = norm(x), ring.shape[1]
        x = self._gate(x, [h, *(ring[:, (at - lag) % span].view_as(h) for lag in self.lags)], bias)
        ring.transpose(0, 1)[at % span] = h.flatten(0, 1)
        return x


class Decoder(base.Decoder):
    replayable = compilable = True

    def __init__(self, config: Config) -> None:
        super().__init__()
        shapes = [(config.first_filter, 1), *((2 if d else 1, d) for d in config.dilations)]
        self.layers: Any = nn.ModuleList(Layer(config, taps, dilation) for taps, dilation in shapes)

    def forward(self, x: Tensor, condition: Condition) -> Tensor:
        pooled = norm(condition.pooled[:, None])
        for layer in self.layers:
            x = self.layer(layer, x, pooled, *layer.lags)
        return norm(x)

    def start(self, condition: Condition, state: State) -> None:
        pooled = norm(condition.pooled[:, None])
        rows, _, width = pooled.shape
        for i, layer in enumerate(self.layers):
            state.shared[str(i)] = layer.condition(pooled)
            state.own[str(i)] = pooled.new_zeros(rows * state.copies, max([1, *layer.lags]), width)

    def step(self, x: Tensor, state: State) -> Tensor:
        for i, layer in enumerate(self.layers):
            x = layer.step(x, state.own[str(i)], state.shared[str(i)], state.position)
        return norm(x)
