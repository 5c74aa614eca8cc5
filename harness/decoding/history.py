"""Attention's cache. B is examples, K hypotheses of each, S slots and D the width.

An example's hypotheses share one row of slots, and each sees only its own ancestors. So a beam
reorders a small mask, and what its hypotheses have in common is kept and read once.
"""

import torch
from torch import Tensor
from torch.nn import functional as F


def _size(used: int, copies: int, *, gpu: bool) -> int:
    """Slots to have. Each new shape costs a CPU a new kernel, and a GPU a new graph."""
    least, multiple = (used + 16 * copies, 256) if gpu else (used + 4 * copies, 16)
    return least + -least % multiple


class History:
    def __init__(self, examples: int, copies: int, window: int, like: Tensor) -> None:
        self.tensors = {
            "bias": like.new_empty(examples, copies, 0),
            "slots": torch.arange(copies, device=like.device),
        }
        """This step's slots (K), the bias, and whatever was added (B, S, D)."""
        self._born = torch.empty(examples, 0, dtype=torch.long, device=like.device)
        self._own = torch.eye(copies, device=like.device).log()
        self._added: list[str] = []
        self._window, self._used, self._position = window, 0, 0

    @property
    def bias(self) -> Tensor:
        """(B, K, S): 0 where a hypothesis may look, and minus infinity elsewhere."""
        return self.tensors["bias"]

    def advance(self) -> None:
        """Give each hypothesis a slot for the next step."""
        copies, oldest = len(self._own), self._position - self._window
        if oldest >= 0:
            self.bias.masked_fill_(self._born[:, None] <= oldest, -torch.inf)
        if self._used + copies > self.bias.shape[2]:
            self._make_room()
        first, self._used = self._used, self._used + copies
        torch.arange(first, self._used, out=self.tensors["slots"])
        self.bias[..., first : self._used] = self._own
        self._born[:, first : self._used] = self._position
        self._position += 1

    def add(self, name: str, new: Tensor) -> Tensor:
        """Store (B, K, D) in this step's slots, and give all (B, S, D)."""
        if name not in self.tensors:
            self.tensors[name] = new.new_zeros(*self._born.shape, new.shape[2])
            self._added.append(name)
        return self.tensors[name].index_copy_(1, self.tensors["slots"], new)

    def select(self, rows: Tensor, examples: Tensor | None) -> None:
        self.tensors["bias"] = self.bias.flatten(0, 1)[rows].unflatten(0, (-1, len(self._own)))
        if examples is not None:
            self._born = self._born[examples]
            self.tensors |= {n: self.tensors[n].index_select(0, examples) for n in self._added}

    def _make_room(self) -> None:
        """Drop the slots that no hypothesis sees."""
        seen = (self.bias == 0).any(1)
        used = self._used = int(seen.sum(1).max())
        room = _size(used, len(self._own), gpu=seen.is_cuda) - used
        order = torch.argsort(~seen, dim=1, stable=True)[:, :used]
        kept = self.bias.take_along_dim(order[:, None], 2)
        self.tensors["bias"] = F.pad(kept, (0, room), value=-torch.inf)
        self._born = F.pad(self._born.gather(1, order), (0, room))
        starts = torch.arange(len(seen), device=seen.device)[:, None] * seen.shape[1]
        slots = (starts + F.pad(order, (0, room))).flatten()
        for name in self._added:
            moved = self.tensors[name].flatten(0, 1).index_select(0, slots)
            self.tensors[name] = moved.unflatten(0, self._born.shape)
