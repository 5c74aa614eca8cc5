"""Hidden states to token probabilities. For small models this is most of the work."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_CHUNK_LOGITS = 1 << 21
_FEW_SHAPES = 64  # Each new shape costs a new kernel.


def _chunk_rows(hidden: Tensor, weight: Tensor) -> int:
    """On a CPU, equal chunks stay in the cache, and reuse their memory and their kernels."""
    return max(_CHUNK_LOGITS // len(weight), 256) if hidden.is_cpu else 16_384


class _TokenNats(torch.autograd.Function):
    """Cross-entropy that keeps only the slopes of the logits, in the precision of its inputs."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, targets: Tensor) -> Tensor:
        size, chunks, rights = _chunk_rows(hidden, weight), [], []
        for rows, wanted in zip(hidden.split(size), targets.split(size), strict=True):
            slopes = hidden.new_empty(min(size, len(hidden)), len(weight))[: len(rows)]
            torch.softmax(torch.mm(rows, weight.T, out=slopes), 1, out=slopes)
            at = torch.arange(len(rows), device=rows.device), wanted
            rights.append(slopes[at])
            slopes[at] = rights[-1] - 1  # scatter_ would copy the whole matrix to fp32.
            chunks.append(slopes)
        ctx.save_for_backward(hidden, weight, *chunks)
        return -torch.cat(rights).float().clamp(min=1e-30).log()

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, Tensor, None]:  # type: ignore[override]
        hidden, weight, *chunks = ctx.saved_tensors
        outer = outer[:, None].to(hidden.dtype)
        of_weight, of_hidden = torch.zeros_like(weight), []
        for slopes, rows in zip(chunks, (hidden * outer).split(len(chunks[0])), strict=True):
            of_weight.addmm_(slopes.T, rows)
            of_hidden.append(slopes @ weight)
        return torch.cat(of_hidden).mul_(outer), of_weight, None


def _nats(rows: Tensor, weight: Tensor, targets: Tensor) -> Tensor:
    weight = weight.to(rows.dtype)
    if torch.is_grad_enabled():
        with torch.autocast(rows.device.type, enabled=False):
            return _TokenNats.apply(rows, weight, targets)
    size = _chunk_rows(rows, weight)
    chunks = zip(rows.split(size), targets.split(size), strict=True)
    return torch.cat(
        [F.cross_entropy(F.linear(h, weight).float(), t, reduction="none") for h, t in chunks]
    )


class Head(nn.Module):
    """With `common`, it first chooses among the low ids and "a rarer token", then among those."""

    def __init__(self, embedding: nn.Embedding, tied: bool, common: int = 0) -> None:
        super().__init__()
        size, width = embedding.weight.shape
        self.weight = embedding.weight if tied else nn.Parameter(torch.zeros(size, width))
        # Embeddings have entries of size 1, which as output weights would give huge logits.
        self.scale = 2 / width**0.75 if tied else 1.0
        self.common = common - 1 if 0 < common <= size // 2 else 0
        self.rarer = nn.Parameter(torch.zeros(1, width)) if self.common else None

    def logits(self, hidden: Tensor) -> Tensor:
        return F.linear(hidden, self.weight)

    def forward(self, hidden: Tensor, targets: Tensor | None = None, smooth: bool = False) -> Any:
        """Log probabilities (…, V) or, given targets, their nats and those of a uniform target."""
        if self.scale != 1:
            hidden = hidden * self.scale
        if targets is None:
            return self._log_probs(hidden)
        nats = self._target_nats(hidden.flatten(0, -2), targets.flatten()).view(targets.shape)
        if not smooth:
            return nats, None
        if self.common:
            return nats, -self._log_probs(hidden).mean(-1)
        above_mean = F.embedding(targets, self.weight) - self.weight.mean(0)
        return nats, nats + (hidden * above_mean).sum(-1)

    def _log_probs(self, hidden: Tensor) -> Tensor:
        logits = self.logits(hidden)
        if self.rarer is None:
            return logits.log_softmax(-1, dtype=torch.float32)
        first = torch.cat([logits[..., : self.common], F.linear(hidden, self.rarer)], -1)
        common, rarer = first.log_softmax(-1, dtype=torch.float32).split(self.common, -1)
        rest = logits[..., self.common :].log_softmax(-1, dtype=torch.float32)
        return torch.cat([common, rest + rarer], -1)

    def _target_nats(self, rows: Tensor, targets: Tensor) -> Tensor:
        if self.rarer is None:
            return _nats(rows, self.weight, targets)
        common, rest = self.weight.split([self.common, len(self.weight) - self.common])
        nats = _nats(rows, torch.cat([common, self.rarer]), targets.clamp(max=self.common))
        if not rows.is_cpu:  # Picking the rare rows out would make the host wait.
            more = _nats(rows, rest, (targets - self.common).clamp(min=0))
            return nats + more * (targets >= self.common)
        rare = (targets >= self.common).nonzero()[:, 0]
        padded = F.pad(rare, (0, _FEW_SHAPES - len(rare) % _FEW_SHAPES))
        among_rest = (targets[padded] - self.common).clamp(min=0)
        more = _nats(rows.index_select(0, padded), rest, among_rest)
        return nats.index_add(0, rare, more[: len(rare)])
