"""What the engine asks of a model. B is examples, K hypotheses of each, and N = B * K."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor

from harness.data.rows import Conditions


@dataclass
class State:
    """A model's cache. The engine reorders it without knowing what the tensors mean."""

    copies: int
    """K."""
    capacity: int
    """The most steps that will be taken."""
    position: int = 0
    shared: dict[str, Tensor] = field(default_factory=dict)
    """(B, …): kept once for all of an example's hypotheses."""
    own: dict[str, Tensor] = field(default_factory=dict)
    """(N, …)."""
    history: dict[str, Tensor] = field(default_factory=dict)
    """(N, heads, capacity, size), filled up to `position`."""
    uncopied: Tensor | None = None
    """(B, K, V): the last step's log probabilities before a pointer added to them."""

    def select(self, rows: Tensor, examples: Tensor | None = None) -> None:
        """Continue with these hypotheses, which belong to these examples (or to all)."""
        if examples is not None:
            self.shared = {name: tensor[examples] for name, tensor in self.shared.items()}
        self.own = {name: tensor.index_select(0, rows) for name, tensor in self.own.items()}
        for name, tensor in self.history.items():
            filled = tensor[:, :, : self.position].index_select(0, rows)
            self.history[name] = tensor[: len(rows)]
            self.history[name][:, :, : self.position] = filled


class Stepper(Protocol):
    @property
    def device(self) -> torch.device: ...

    def start(self, conditions: Sequence[Conditions], copies: int, capacity: int) -> State: ...

    def step(self, tokens: Tensor, state: State) -> Tensor:
        """Read tokens (B, K), and give the next ones' log probabilities (B, K, V)."""
