"""An LSTM encoder-decoder with Bahdanau's additive attention.

The lower decoder layer asks and the upper one reads the answer, so each layer is one fused call
over the whole sequence and not a Python loop.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from harness.conditioning.base import Condition
from harness.config import ModelConfig
from harness.decoding.state import State
from harness.models import base
from harness.models.layers import Dropout, norm

Memory = tuple[Tensor, Tensor] | None


class Config(ModelConfig):
    attention_size: PositiveInt = 32
    """The hidden size of the additive attention."""


class Decoder(base.Decoder):
    replayable = True

    def __init__(self, config: Config) -> None:
        super().__init__()
        width = config.width
        self.onward, self.backward, self.lower, self.upper = (
            nn.LSTM(width, width, batch_first=True) for _ in range(4)
        )
        self.query = nn.Linear(width, config.attention_size)
        self.key = nn.Linear(width, config.attention_size, bias=False)
        self.energy = nn.Linear(config.attention_size, 1, bias=False)
        self.dropout = Dropout(config.dropout)

    def _encode(self, condition: Condition) -> dict[str, Tensor]:
        x, mask = condition.sequence, condition.mask
        # Reverse only each row's real positions, so that padding is read last in both directions.
        positions = torch.arange(mask.shape[1], device=mask.device)
        flip = torch.where(mask, mask.sum(1, keepdim=True) - 1 - positions, positions)[..., None]
        behind = self.backward(x.take_along_dim(flip, 1))[0].take_along_dim(flip, 1)
        values = x + self.onward(x)[0] + behind
        return {"values": values, "keys": self.key(values), "mask": mask[:, None]}

    def _run(
        self, x: Tensor, encoded: dict[str, Tensor], lower: Memory, upper: Memory
    ) -> tuple[Tensor, Memory, Memory]:
        """`x` is (B, T, D) or, with the layers' memories, (B, K, D)."""
        shape = x.shape if lower is None else (-1, 1, x.shape[2])
        output, lower = self.layer(self.lower, norm(x).reshape(shape), lower)
        output = output.reshape(x.shape)
        energies = self.energy((self.query(output)[:, :, None] + encoded["keys"][:, None]).tanh())
        weights = energies[..., 0].masked_fill(~encoded["mask"], -torch.inf).softmax(2)
        x = norm(x) + self.dropout(output) + norm(weights @ encoded["values"])
        output, upper = self.layer(self.upper, x.reshape(shape), upper)
        return norm(x + 4 * self.dropout(output.reshape(x.shape))), lower, upper

    def forward(self, x: Tensor, condition: Condition) -> Tensor:
        return self._run(x, self._encode(condition), None, None)[0]

    def start(self, condition: Condition, state: State) -> None:
        state.shared |= self._encode(condition)
        rows, width = condition.pooled.shape
        state.own["lstm"] = condition.pooled.new_zeros(rows * state.copies, 4, width)

    def step(self, x: Tensor, state: State) -> Tensor:
        h1, c1, h2, c2 = state.own["lstm"].transpose(0, 1).contiguous().split(1)
        x, lower, upper = self._run(x, state.shared, (h1, c1), (h2, c2))
        assert lower and upper
        state.own["lstm"] = torch.cat([*lower, *upper]).transpose(0, 1)
        return x
