"""What the engine asks of a model. B is examples, K hypotheses of each, and N = B * K."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor

from harness.data.rows import Conditions
from harness.decoding.history import History


@dataclass
class State:
    """A model's cache. The engine reorders it without knowing what the tensors mean."""

    copies: int
    """K."""
    position: Any = 0
    """An int or, while a step is recorded for a GPU, a tensor (1) that holds it."""
    shared: dict[str, Tensor] = field(default_factory=dict)
    """(B, …): kept once for all of an example's hypotheses."""
    own: dict[str, Tensor] = field(default_factory=dict)
    """(N, …)."""
    history: History | None = None
    uncopied: Tensor | None = None
    """(B, K, V): the last step's log probabilities before a pointer added to them."""
    replay: Callable[[Tensor, "State"], Tensor] | None = None
    """Takes the steps on a GPU."""

    def select(self, rows: Tensor, examples: Tensor | None = None) -> None:
        """Continue with these hypotheses, which belong to these examples (or to all)."""
        if examples is not None:
            self.shared = {name: tensor[examples] for name, tensor in self.shared.items()}
        self.own = {name: tensor.index_select(0, rows) for name, tensor in self.own.items()}
        if self.history:
            self.history.select(rows, examples)

    def tensors(self) -> dict[str, Tensor]:
        """All that a step reads."""
        return {f"{i} {k}": t for i, part in enumerate(self._parts()) for k, t in part.items()}

    def adopt(self, tensors: dict[str, Tensor]) -> None:
        """Replace some of `tensors()`."""
        for name, tensor in tensors.items():
            part, key = name.split(" ", 1)
            self._parts()[int(part)][key] = tensor

    def _parts(self) -> list[dict[str, Tensor]]:
        return [self.shared, self.own, self.history.tensors if self.history else {}]


class Stepper(Protocol):
    @property
    def device(self) -> torch.device: ...

    def start(self, conditions: Sequence[Conditions], copies: int) -> State: ...

    def step(self, tokens: Tensor, state: State) -> Tensor:
        """Read tokens (B, K), and give the next ones' log probabilities (B, K, V)."""
