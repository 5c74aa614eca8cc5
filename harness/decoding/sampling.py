"""Draw tokens so that each text has its own random stream, whatever shares its batch."""

import functools
import math

import numpy as np
import torch
from torch import Tensor

from harness.config import DecodeConfig


def uniforms(streams: np.ndarray, counter: int) -> Tensor:
    """(N, 2): the numbers at `counter` in each stream, by SplitMix64. Strictly between 0 and 1."""
    x = streams + np.uint64((counter + 1) * 0x9E3779B97F4A7C15 % 2**64)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits = (x ^ (x >> np.uint64(31))).view(np.uint32).reshape(-1, 2) >> 9
    return torch.from_numpy((bits.astype(np.float32) + 0.5) / 2**23)


@functools.cache
def _block_size(vocabulary: int) -> int:
    return max(size for size in range(1, 2 * math.isqrt(vocabulary)) if vocabulary % size == 0)


def _draw(weights: Tensor, points: Tensor) -> Tensor:
    """(N, 1). It draws a block and then a token in it, because long running sums are slow."""

    def choose(weights: Tensor, points: Tensor) -> Tensor:
        cumulative = weights.cumsum(1)
        return torch.searchsorted(cumulative, points * cumulative[:, -1:])

    blocks = weights.unflatten(1, (-1, _block_size(weights.shape[1])))
    block = choose(blocks.sum(2), points[:, :1])
    inside = blocks.take_along_dim(block[..., None], 1)[:, 0]
    return block * blocks.shape[2] + choose(inside, points[:, 1:])


def sample(scores: Tensor, streams: np.ndarray, step: int, config: DecodeConfig) -> Tensor:
    """One token for each row of scores (N, V)."""
    if 0 < config.top_k < scores.shape[1]:
        scores = scores.masked_fill(scores < scores.topk(config.top_k).values[:, -1:], -torch.inf)
    if config.min_p:
        floor = scores.amax(1, keepdim=True) + math.log(config.min_p)
        scores = scores.masked_fill(scores < floor, -torch.inf)
    probabilities = (scores if config.temperature == 1 else scores / config.temperature).softmax(1)
    chosen = torch.empty(len(scores), dtype=torch.long, device=scores.device)
    rows = torch.arange(len(scores), device=scores.device)
    # Top-p without a sort: a draw outside the nucleus is redrawn among likelier tokens.
    for attempt in range(scores.shape[1]):
        tokens = _draw(probabilities, uniforms(streams, (step << 20) + attempt).to(scores.device))
        chosen[rows] = tokens[:, 0]
        if config.top_p == 1:
            break
        probabilities = probabilities * (probabilities > probabilities.gather(1, tokens))
        outside = (probabilities.sum(1) >= config.top_p).nonzero()[:, 0]
        if not len(outside):
            break
        rows, probabilities = rows[outside], probabilities[outside]
        streams = streams[outside.cpu().numpy()]
    return chosen
