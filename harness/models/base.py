"""What a model and a decoder are.

Shapes: B rows, T positions, K hypotheses of a row, N = B * K, D the width, S positions of the
condition, V the vocabulary.
"""

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from harness.conditioning.base import Condition, Features, pad
from harness.data.batches import Piece
from harness.data.rows import Conditions
from harness.data.tokenizer import END
from harness.decoding.state import State
from harness.errors import UserError
from harness.hardware import send

_LARGE = 5_000_000


@dataclass
class Batch:
    inputs: Tensor  # B, T
    targets: Tensor  # B, T
    counted: Tensor  # B, T: false on padding and on a window's lead-in
    features: list[Features]


@dataclass(frozen=True)
class Objective:
    """What training adds to the likelihood."""

    smoothing: float = 0.0
    feedback: float = 0.0
    unlikelihood: float = 0.0


LIKELIHOOD = Objective()


def shortfall(size: int) -> int:
    """Padding up to one of eight sizes an octave. In bf16 each new shape costs a new kernel."""
    return -size % (1 << max(size.bit_length() - 4, 0))


class Model(nn.Module):
    """All that training, scoring and decoding know of a model."""

    def features(self, conditions: Sequence[Conditions]) -> list[Features]:
        raise NotImplementedError

    def nats(self, batch: Batch) -> Tensor:
        """(B, T): minus the log probability of each target, and zero where it is not counted."""
        raise NotImplementedError

    def start(self, conditions: Sequence[Conditions], copies: int) -> State:
        raise NotImplementedError

    def step(self, tokens: Tensor, state: State) -> Tensor:
        raise NotImplementedError

    def recompute_layers(self) -> None:
        """Turn on activation checkpointing."""
        raise NotImplementedError

    def compile_layers(self) -> None:
        """Train through `torch.compile`, as far as the model can."""

    def weights(self) -> dict[str, Tensor]:
        """Each trained tensor once, under the name that it has in a checkpoint."""
        return {name: p.detach() for name, p in self.named_parameters() if p.requires_grad}

    def load_weights(self, weights: dict[str, Tensor]) -> None:
        own = self.weights()
        if {k: t.shape for k, t in own.items()} != {k: t.shape for k, t in weights.items()}:
            raise UserError("The checkpoint does not fit the run's recipe. Restore its run.json.")
        for name, tensor in own.items():
            tensor.copy_(weights[name])

    @property
    def multiplied(self) -> int:
        """How many parameters lie outside the tables that are only looked up."""
        looked_up = sum(m.weight.numel() for m in self.modules() if isinstance(m, nn.Embedding))
        return sum(p.numel() for p in self.parameters()) - looked_up

    @property
    def is_large(self) -> bool:
        """Whether matrix products, and not Python, set the pace of decoding."""
        return self.multiplied > _LARGE

    def lowered(self, dtype: torch.dtype) -> "Model":
        """A copy for inference."""
        return copy.deepcopy(self).to(dtype)

    @property
    def device(self) -> torch.device:
        return next(self.parameters(), torch.empty(0)).device

    def batch(self, pieces: Sequence[Piece]) -> Batch:
        tokens = pad([piece.tokens for piece in pieces])
        tokens = send(F.pad(tokens, (0, shortfall(tokens.shape[1] - 1)), value=END), self.device)
        spans = np.array([(piece.lead_in, len(piece)) for piece in pieces])
        positions = np.arange(tokens.shape[1] - 1)
        counted = torch.from_numpy((positions >= spans[:, :1]) & (positions < spans[:, 1:]))
        features = self.features([piece.conditions for piece in pieces])
        return Batch(tokens[:, :-1], tokens[:, 1:], send(counted, self.device), features)


class Decoder(nn.Module):
    """Embeddings in, hidden states out. A family's class is built from its `Config`."""

    replayable = False
    """Whether `step` can be a CUDA graph: it reads no value back, and keeps all in `state`."""
    compilable = False
    """Whether `torch.compile` can take what goes through `layer`."""
    recompute = compiled = False
    """The trainer's choices."""

    def forward(self, x: Tensor, condition: Condition) -> Tensor:
        """(B, T, D) to (B, T, D). No position sees a later one."""
        raise NotImplementedError

    def start(self, condition: Condition, state: State) -> None:
        """Fill `state` with what the first step needs."""
        raise NotImplementedError

    def step(self, x: Tensor, state: State) -> Tensor:
        """(B, K, D) to (B, K, D): what `forward` gives at `state.position`."""
        raise NotImplementedError

    def layer(self, layer: Callable[..., Any], *inputs: Any) -> Any:
        """Call a layer of the forward pass."""
        if not torch.is_grad_enabled():
            return layer(*inputs)
        call = _compiled_call() if self.compiled else _call
        if self.recompute:
            return checkpoint(call, layer, *inputs, use_reentrant=False)
        return call(layer, *inputs)


def _call(layer: Callable[..., Any], *inputs: Any) -> Any:
    return layer(*inputs)


@functools.cache
def _compiled_call() -> Callable[..., Any]:
    """Layers of one shape share one compilation, whatever the batch's."""
    return torch.compile(_call, dynamic=True)
