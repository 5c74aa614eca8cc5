"""Hidden states to token probabilities. For small models this is most of the work."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_CHUNK_LOGITS = 1 << 20


class _TokenNats(torch.autograd.Function):
    """Cross-entropy that keeps one (tokens, V) matrix, in the precision of its inputs."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, targets: Tensor) -> Tensor:
        slopes = hidden @ weight.T
        torch.softmax(slopes, 1, out=slopes)
        at = targets[:, None]
        right = slopes.gather(1, at).float()
        slopes.scatter_(1, at, (right - 1).to(slopes.dtype))
        ctx.save_for_backward(hidden, weight, slopes)
        return -right[:, 0].clamp(min=1e-30).log()

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, Tensor, None]:  # type: ignore[override]
        hidden, weight, slopes = ctx.saved_tensors
        outer = outer[:, None].to(hidden.dtype)
        return (slopes @ weight).mul_(outer), slopes.T @ (hidden * outer), None


class Head(nn.Module):
    def __init__(self, embedding: nn.Embedding, tied: bool) -> None:
        super().__init__()
        self.weight = embedding.weight if tied else nn.Parameter(torch.zeros_like(embedding.weight))
        # Embeddings have entries of size 1, which as output weights would give huge logits.
        self.scale = 2 / embedding.embedding_dim**0.75 if tied else 1.0

    def forward(self, hidden: Tensor, targets: Tensor | None = None, smooth: bool = False) -> Any:
        """Log probabilities (…, V) or, given targets, their nats and those of a uniform target."""
        if self.scale != 1:
            hidden = hidden * self.scale
        if targets is None:
            return F.linear(hidden, self.weight).log_softmax(-1, dtype=torch.float32)
        rows, flat = hidden.flatten(0, -2), targets.flatten()
        weight = self.weight.to(hidden.dtype)
        if torch.is_grad_enabled():
            with torch.autocast(hidden.device.type, enabled=False):
                nats = _TokenNats.apply(rows, weight, flat)
        else:
            size = max(_CHUNK_LOGITS // len(weight), 64)
            chunks = zip(rows.split(size), flat.split(size), strict=True)
            nats = torch.cat(
                [
                    F.cross_entropy(F.linear(h, weight).float(), t, reduction="none")
                    for h, t in chunks
                ]
            )
        nats = nats.view(targets.shape)
        if not smooth:
            return nats, None
        above_mean = F.embedding(targets, self.weight) - self.weight.mean(0)
        return nats, nats + (hidden * above_mean).sum(-1)
