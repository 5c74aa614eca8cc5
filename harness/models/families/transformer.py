"""A Transformer: decoder-only by default, and an encoder-decoder with `encoder_layers`."""

import functools
from collections.abc import Callable
from typing import Any, Literal, Self

import torch
from pydantic import NonNegativeInt, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from harness.conditioning.base import Condition
from harness.config import ModelConfig
from harness.decoding.history import History
from harness.decoding.state import State
from harness.models import base
from harness.models.attention import CrossAttention, SelfAttention, angles, turns
from harness.models.layers import Dropout, delay, norm, zero_linear

Part = Callable[[Tensor], Tensor]


class Config(ModelConfig):
    layers: PositiveInt = 2
    """Decoder layers."""
    encoder_layers: NonNegativeInt = 0
    """Layers that read the condition. With none, its pooled vector is added at every position."""
    heads: PositiveInt = 2
    """Attention heads."""
    feed_forward: PositiveInt = 384
    """The hidden size of the feed-forward layers."""
    style: Literal["modern", "classic"] = "modern"
    """`modern`: pre-norm, rotary positions, squared ReLU, no biases, and a mix of the position
    before. `classic`: post-norm, sinusoidal positions, ReLU, and dropout after attention only."""

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError(
                f"model.width={self.width} must be a multiple of twice model.heads={self.heads}."
            )
        return self


class Block(nn.Module):
    def __init__(self, config: Config, *, decodes: bool) -> None:
        super().__init__()
        width, self.classic = config.width, config.style == "classic"
        output = nn.Linear if self.classic else zero_linear
        self.attention = SelfAttention(width, config.heads, output(width, width))
        self.cross = None
        if decodes and config.encoder_layers:
            self.cross = CrossAttention(width, config.heads, output(width, width))
        self.mix = nn.Parameter(torch.zeros(width)) if decodes and not self.classic else None
        self.expand = nn.Linear(width, config.feed_forward, bias=self.classic)
        self.shrink = output(config.feed_forward, width)
        self.dropout = Dropout(config.dropout)
        self.norms = nn.ModuleList(
            nn.LayerNorm(width) for _ in range((3 if self.cross else 2) * self.classic)
        )

    def forward(
        self, x: Tensor, turned: Tensor | None, encoded: Tensor | None, mask: Tensor | None
    ) -> Tensor:
        """An encoder's block has a mask and nothing `encoded`."""
        attend = functools.partial(self.attention, turns=turned, mask=None if self.cross else mask)
        consult = self.cross and functools.partial(self.cross, encoded=encoded, mask=mask)
        return self._sublayers(x, attend, consult, lambda h: delay(h, 1))

    def step(self, x: Tensor, turned: Tensor | None, state: State, name: str) -> Tensor:
        def before(h: Tensor) -> Tensor:
            previous = state.own.get(name)
            state.own[name] = h.flatten(0, 1)
            return torch.zeros_like(h) if previous is None else previous.view_as(h)

        assert state.history
        attend = functools.partial(
            self.attention.step, turns=turned, history=state.history, name=name
        )
        consult = self.cross and functools.partial(self.cross.step, shared=state.shared, name=name)
        return self._sublayers(x, attend, consult, before)

    def _sublayers(self, x: Tensor, attend: Part, consult: Part | None, before: Part) -> Tensor:
        if self.classic:
            x = self.norms[0](x + self.dropout(attend(x)))
            if consult:
                x = self.norms[1](x + self.dropout(consult(x)))
            return self.norms[-1](x + self.shrink(F.relu(self.expand(x), inplace=True)))
        x = x + self.dropout(attend(norm(x)))
        if consult:
            x = x + self.dropout(consult(norm(x)))
        h = norm(x)
        if self.mix is not None:
            h = torch.addcmul(h, before(h), self.mix.to(h.dtype))
        h = F.relu(self.expand(h))
        return x + self.dropout(self.shrink(h * h))


class Decoder(base.Decoder):
    replayable = compilable = True

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.classic, self.window = config.style == "classic", config.context
        self.head_size = config.width // config.heads
        self.encoder = nn.ModuleList(
            Block(config, decodes=False) for _ in range(config.encoder_layers)
        )
        self.blocks: Any = nn.ModuleList(Block(config, decodes=True) for _ in range(config.layers))
        self.dropout = Dropout(0 if self.classic else config.dropout)

    def _placed(self, x: Tensor, start: int | Tensor, length: int) -> tuple[Tensor, Tensor | None]:
        """`x` with sinusoids added, or with rotary positions beside it."""
        if not self.classic:
            return x, turns(angles(x, start, length, self.head_size), x.dtype)
        waves = angles(x, start, length, x.shape[2])
        return x + torch.stack([waves.sin(), waves.cos()], 2).flatten(1).to(x.dtype), None

    def _finished(self, x: Tensor) -> Tensor:
        return x if self.classic else norm(x)

    def _encode(self, condition: Condition) -> tuple[Tensor, Tensor]:
        x, mask = self.dropout(condition.sequence), condition.mask[:, None, None]
        x, turned = self._placed(x, 0, x.shape[1])
        for block in self.encoder:
            x = self.layer(block, x, turned, None, mask)
        return self._finished(x), mask

    def forward(self, x: Tensor, condition: Condition) -> Tensor:
        encoded, mask = self._encode(condition) if self.encoder else (None, None)
        x, turned = self._placed(
            x if self.encoder else x + condition.pooled[:, None], 0, x.shape[1]
        )
        for block in self.blocks:
            x = self.layer(block, x, turned, encoded, mask)
        return self._finished(x)

    def start(self, condition: Condition, state: State) -> None:
        state.history = History(len(condition.mask), state.copies, self.window, condition.pooled)
        if not self.encoder:
            state.shared["pooled"] = condition.pooled[:, None]
            return
        encoded, _ = self._encode(condition)
        state.shared["bias"] = condition.mask[:, None].to(encoded.dtype).log()
        for i, block in enumerate(self.blocks):
            block.cross.start(encoded, state.shared, str(i))

    def step(self, x: Tensor, state: State) -> Tensor:
        x, turned = self._placed(
            x if self.encoder else x + state.shared["pooled"], state.position, 1
        )
        for i, block in enumerate(self.blocks):
            x = block.step(x, turned, state, str(i))
        return self._finished(x)
