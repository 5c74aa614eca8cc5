"""Attention's cache. B is examples, K hypotheses of each, S slots and D the width.

An example's hypotheses share one row of slots, and each sees only its own ancestors. So a beam
reorders a small mask, and what its hypotheses have in common is kept and read once.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

_SLOTS = 16
"""Slots come in multiples of this, since each new shape costs a new kernel."""
_STEPS_OF_ROOM = 4


class History:
    def __init__(self, examples: int, copies: int, window: int, like: Tensor) -> None:
        self.bias = like.new_empty(examples, copies, 0)
        """(B, K, S): 0 where a hypothesis may look, and minus infinity elsewhere."""
        self._born = torch.empty(examples, 0, dtype=torch.long, device=like.device)
        self._own = torch.eye(copies, device=like.device).log()
        self._tensors: dict[str, Tensor] = {}
        self._window, self._slots = window, slice(0, 0)

    def advance(self, position: int) -> None:
        """Give each hypothesis a slot for this step."""
        copies = len(self._own)
        if position >= self._window:
            self.bias.masked_fill_(self._born[:, None] <= position - self._window, -torch.inf)
        first = self._slots.stop
        if first + copies > self.bias.shape[2]:
            first = self._make_room(_STEPS_OF_ROOM * copies)
        self._slots = slice(first, first + copies)
        self.bias[..., self._slots] = self._own
        self._born[:, self._slots] = position

    def add(self, name: str, new: Tensor) -> Tensor:
        """Store (B, K, D) in this step's slots, and give all (B, S, D)."""
        if name not in self._tensors:
            self._tensors[name] = new.new_zeros(*self._born.shape, new.shape[2])
        self._tensors[name][:, self._slots] = new
        return self._tensors[name]

    def select(self, rows: Tensor, examples: Tensor | None) -> None:
        self.bias = self.bias.flatten(0, 1)[rows].unflatten(0, (-1, len(self._own)))
        if examples is not None:
            self._born = self._born[examples]
            self._tensors = {k: t.index_select(0, examples) for k, t in self._tensors.items()}

    def _make_room(self, room: int) -> int:
        """Drop the slots that no hypothesis sees. Gives the first free one."""
        seen = (self.bias == 0).any(1)
        used = int(seen.sum(1).max())
        room += -(used + room) % _SLOTS
        order = torch.argsort(~seen, dim=1, stable=True)[:, :used]
        self.bias = F.pad(self.bias.take_along_dim(order[:, None], 2), (0, room), value=-torch.inf)
        self._born = F.pad(self._born.gather(1, order), (0, room))
        starts = torch.arange(len(seen), device=seen.device)[:, None] * seen.shape[1]
        slots = (starts + F.pad(order, (0, room))).flatten()
        for name, tensor in self._tensors.items():
            moved = tensor.flatten(0, 1).index_select(0, slots)
            self._tensors[name] = moved.unflatten(0, self._born.shape)
        return used
