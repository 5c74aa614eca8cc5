"""Multi-head attention, with its cache. H is heads and d their size."""

import functools

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from harness.decoding.state import State
from harness.models.layers import norm

_PLAIN_POSITIONS = 1024
"""Beyond this, the whole matrix of scores would take too much memory."""


def angles(length: int, size: int) -> Tensor:
    """(length, size / 2): waves from one radian a position down to one in ten thousand."""
    return torch.outer(torch.arange(length).float(), 1e-4 ** (torch.arange(0, size, 2) / size))


@functools.lru_cache(16)
@torch.inference_mode(False)
def _turns(length: int, size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    turn = angles(length, size)
    cos, sin = turn.cos(), turn.sin()
    return torch.stack([torch.cat([cos, cos], 1), torch.cat([-sin, sin], 1)]).to(device, dtype)


def rotate(x: Tensor, start: int) -> Tensor:
    """Rotary positions for (B, T, H, d), counted from `start`."""
    end, size = start + x.shape[1], x.shape[3]
    cos, sin = _turns(1 << end.bit_length(), size, x.dtype, x.device)[:, start:end, None]
    return torch.addcmul(x * cos, x.roll(size // 2, 3), sin)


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


class SelfAttention(nn.Module):
    def __init__(
        self, width: int, heads: int, out: nn.Linear, *, rotary: bool, window: int
    ) -> None:
        super().__init__()
        self.heads, self.rotary, self.window = heads, rotary, window
        self.project = nn.Linear(width, 3 * width, bias=out.bias is not None)
        self.out = out

    def _split(self, x: Tensor, start: int) -> tuple[Tensor, Tensor, Tensor]:
        both, v = self.project(x).unflatten(2, (3 * self.heads, -1)).split(2 * self.heads, 2)
        q, k = (rotate(norm(both), start) if self.rotary else both).chunk(2, 2)
        return q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """Causal, unless a mask (B, 1, 1, T) says which positions are real."""
        mixed = attend(*self._split(x, 0), mask, causal=mask is None)
        return self.out(mixed.transpose(1, 2).flatten(2))

    def step(self, x: Tensor, state: State, name: str) -> Tensor:
        at = state.position
        q, k, v = self._split(x.reshape(-1, 1, x.shape[2]), at)
        if x.is_cpu:  # For one query, the fp32 kernel is the faster one.
            q, k, v = q.float(), k.float(), v.float()
        seen = []
        for part, new in (("keys", k), ("values", v)):
            key = f"{name}.{part}"
            if at == 0:
                state.history[key] = new.new_empty(
                    len(new), self.heads, state.capacity, new.shape[3]
                )
            state.history[key][:, :, at : at + 1] = new
            seen.append(state.history[key][:, :, max(0, at + 1 - self.window) : at + 1])
        return self.out(
            F.scaled_dot_product_attention(q, seen[0], seen[1]).reshape(x.shape).to(x.dtype)
        )


class CrossAttention(nn.Module):
    def __init__(self, width: int, heads: int, out: nn.Linear) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(width, width, bias=out.bias is not None)
        self.remember = nn.Linear(width, 2 * width, bias=out.bias is not None)
        self.out = out

    def memory(self, encoded: Tensor) -> Tensor:
        """(B, 2 H, S, d): keys, then values."""
        return self.remember(encoded).unflatten(2, (2 * self.heads, -1)).transpose(1, 2)

    def forward(self, x: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        """The second axis of `x` holds positions or hypotheses: both share their row's memory."""
        q = self.query(x).unflatten(2, (self.heads, -1)).transpose(1, 2)
        k, v = memory.chunk(2, 1)
        return self.out(attend(q, k, v, mask).transpose(1, 2).flatten(2))
