"""Multi-head attention, with its cache. H is heads and d their size."""

import functools

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from harness.decoding.history import History
from harness.models.layers import norm

_PLAIN_POSITIONS = 1024
"""Beyond this, the whole matrix of scores would take too much memory."""
_FEW_KEYS = 1 << 16


def angles(x: Tensor, start: int | Tensor, length: int, size: int) -> Tensor:
    """(length, size / 2): waves from one radian a position down to one in ten thousand."""
    rates = torch.logspace(0, -4 + 8 / size, size // 2, device=x.device)
    return torch.outer(torch.arange(length, device=x.device) + start, rates)


def turns(angles: Tensor, dtype: torch.dtype) -> Tensor:
    """(2, length, 1, d): rotary positions, as what multiplies a vector and its swapped halves."""
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([cos, cos, -sin, sin], 1).to(dtype).unflatten(1, (2, 1, -1)).transpose(0, 1)


@functools.lru_cache(16)
@torch.inference_mode(False)
def _future(length: int, dtype: torch.dtype) -> Tensor:
    return torch.full((length, length), -torch.inf, dtype=dtype).triu(1)


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, *, causal: bool = False) -> Tensor:
    """(B, H, T, d) each. `mask` (B, 1, 1, S) says which keys are real."""
    rows, heads, length, size = q.shape
    if not (q.is_cpu and q.dtype == torch.bfloat16 and k.shape[2] <= _PLAIN_POSITIONS):
        return F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal)
    # In bf16 on a CPU, plain matrix products are three times as fast as the fused kernel.
    if causal:
        bias = _future(1 << length.bit_length(), q.dtype)[:length, :length]
    elif mask is not None:
        bias = mask.to(q.dtype).log().expand(-1, heads, -1, -1).flatten(0, 1)
    else:
        bias = q.new_zeros(())
    scores = torch.baddbmm(bias, q.flatten(0, 1), k.flatten(0, 1).mT, alpha=size**-0.5)
    return (scores.softmax(2) @ v.flatten(0, 1)).unflatten(0, (rows, heads))


@functools.lru_cache(16)
@torch.inference_mode(False)
def _own_parts(heads: int, size: int) -> Tensor:
    """(H, D): 1 on the part of the width that belongs to each head."""
    return torch.eye(heads, dtype=torch.bfloat16).repeat_interleave(size, 1)


def _by_head(x: Tensor, heads: int) -> Tensor:
    return x.view(*x.shape[:2], heads, -1).transpose(1, 2)


def attend_once(q: Tensor, k: Tensor, v: Tensor, bias: Tensor, heads: int) -> Tensor:
    """One query for each hypothesis (B, K, D), on (B, S, D), with a bias (B, K or 1, S)."""
    if not (q.is_cpu and q.dtype == torch.bfloat16):
        parts = _by_head(q, heads), _by_head(k, heads), _by_head(v, heads)
        return F.scaled_dot_product_attention(*parts, bias[:, None]).transpose(1, 2).flatten(2)
    if k.numel() <= _FEW_KEYS:  # Starting a product in bf16 takes longer than all of this.
        return attend_once(q.float(), k.float(), v.float(), bias.float(), heads).bfloat16()
    # Here a tiny product for each head costs more than one for all, with zeros off each head.
    size = q.shape[2] // heads
    own = _own_parts(heads, size)
    scores = torch.bmm((q[:, :, None] * own).flatten(1, 2), k.mT).unflatten(1, (-1, heads))
    weights = torch.add(bias[:, :, None], scores, alpha=size**-0.5).softmax(3)
    mixed = torch.bmm(weights.flatten(1, 2), v).view(*q.shape[:2], heads, heads, size)
    return mixed.diagonal(0, 2, 3).mT.flatten(2)


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int, out: nn.Linear) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Linear(width, 3 * width, bias=out.bias is not None)
        self.out = out

    def _split(self, x: Tensor, turns: Tensor | None) -> tuple[Tensor, ...]:
        """Queries, keys and values, each shaped like `x`."""
        if turns is None:
            return self.project(x).chunk(3, 2)
        both, v = self.project(x).split(2 * x.shape[2], 2)
        both = norm(both.unflatten(2, (2 * self.heads, -1)))
        both = torch.addcmul(both * turns[0], both.roll(both.shape[3] // 2, 3), turns[1])
        return *both.flatten(2).chunk(2, 2), v

    def forward(self, x: Tensor, turns: Tensor | None, mask: Tensor | None) -> Tensor:
        """Causal, unless a mask (B, 1, 1, T) says which positions are real."""
        q, k, v = (_by_head(part, self.heads) for part in self._split(x, turns))
        return self.out(attend(q, k, v, mask, causal=mask is None).transpose(1, 2).flatten(2))

    def step(self, x: Tensor, turns: Tensor | None, history: History, name: str) -> Tensor:
        q, k, v = self._split(x, turns)
        k, v = history.add(f"{name}.keys", k), history.add(f"{name}.values", v)
        return self.out(attend_once(q, k, v, history.bias, self.heads))


class CrossAttention(nn.Module):
    def __init__(self, width: int, heads: int, out: nn.Linear) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(width, width, bias=out.bias is not None)
        self.remember = nn.Linear(width, 2 * width, bias=out.bias is not None)
        self.out = out

    def forward(self, x: Tensor, encoded: Tensor, mask: Tensor) -> Tensor:
        k, v = _by_head(self.remember(encoded), 2 * self.heads).chunk(2, 1)
        mixed = attend(_by_head(self.query(x), self.heads), k, v, mask)
        return self.out(mixed.transpose(1, 2).flatten(2))

    def start(self, encoded: Tensor, shared: dict[str, Tensor], name: str) -> None:
        k, v = self.remember(encoded).chunk(2, 2)
        shared |= {f"{name}.keys": k.contiguous(), f"{name}.values": v.contiguous()}

    def step(self, x: Tensor, shared: dict[str, Tensor], name: str) -> Tensor:
        k, v = shared[f"{name}.keys"], shared[f"{name}.values"]
        return self.out(attend_once(self.query(x), k, v, shared["bias"], self.heads))
