"""Start a model from counts of which token follows which, which cost far less than gradients.

V is the vocabulary and D the width. The constants were tuned on held-out reviews.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from harness.config import TrainConfig
from harness.data.batches import shard_order
from harness.data.shards import Shards
from harness.models.base import Model
from harness.models.layers import norm
from harness.models.shell import HashedEmbedding, LanguageModel

_EMBEDDING_SIZE, _RANDOM_SHARE = 1.6, 0.3
"""The random part tells apart the tokens that were never seen."""
_CONTEXT_STEP, _CONTEXT_PRIOR, _CONTEXT_LIMIT = 0.5, 6, 0.5


@torch.no_grad()
def warm_start(model: Model, shards: Shards, config: TrainConfig) -> None:
    if not isinstance(model, LanguageModel) or model.head.weight is model.embedding.weight:
        return
    tokens = _last_tokens(shards, config.seed, config.counted_pairs)
    size, width = model.embedding.weight.shape
    pairs = _count_pairs(tokens, size, model.head.common or size)
    inputs, outputs = _factorise(pairs, width)
    model.embedding.weight.mul_(_RANDOM_SHARE).add_(inputs, alpha=_EMBEDDING_SIZE)
    model.head.weight.copy_(outputs[:size])
    if model.head.rarer is not None:
        model.head.rarer.copy_(outputs[size:])
    if model.hashed and config.counted_contexts:
        outputs[size] = 0  # The rare tokens have been counted singly too.
        _fill_contexts(model.hashed, tokens[-config.counted_contexts :], pairs, outputs)


def _last_tokens(shards: Shards, seed: int, count: int) -> np.ndarray:
    """The texts that the first epoch reaches last, end to end."""
    train, parts = shards.manifest.train, [np.zeros(0, np.int64)]
    for i in shard_order(len(train), seed, 0)[::-1]:
        if sum(map(len, parts)) < count:
            parts.append(shards.stream(train[i]))
    return np.concatenate(parts[::-1])[-max(count, 2) :]


def _count_pairs(tokens: np.ndarray, size: int, common: int) -> Tensor:
    """Sparse (V, V + 1). The last column counts the tokens from `common` on, together."""
    before, after = tokens[:-1] * (size + 1), tokens[1:]
    keys = np.concatenate([before + after, before[after >= common] + size])
    keys, counts = np.unique(keys, return_counts=True)
    places = torch.from_numpy(np.stack(np.divmod(keys, size + 1)))
    return _sparse(places, torch.from_numpy(counts), (size, size + 1))


def _sparse(places: Tensor, values: Tensor, shape: tuple[int, ...]) -> Tensor:
    return torch.sparse_coo_tensor(
        places, values, shape, dtype=torch.float32, is_coalesced=True, check_invariants=False
    )


def _factorise(pairs: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Inputs (V, D) and outputs (V + 1, D) whose products are the pairs' log probabilities."""
    (rows, columns), counts = pairs.indices(), pairs.values()
    size = len(pairs)
    seen = torch.bincount(columns, counts, size + 1) + 1
    shares = seen / seen[:size].sum()
    # With Witten-Bell smoothing, a pair's log odds against its second token's are 0 unless seen.
    followers = torch.bincount(rows, minlength=size) + 1
    odds = torch.log1p(counts / (followers[rows] * shares[columns]))
    weights = shares.sqrt() / shares[:size].sqrt().sum()

    weighted = _sparse(
        pairs.indices(), odds * (weights[rows] * weights[columns]).sqrt(), pairs.shape
    )
    left, values, _ = torch.svd_lowrank(weighted, min(width - 1, size), niter=1)
    features = left * left.sum(0).sign() * values / weights[:size, None].sqrt()
    features = F.normalize(features - weights[:size] @ features)
    features = F.pad(features, (0, 1), value=1.0)  # For what is likely after any token.
    inputs = norm(features @ torch.nn.init.orthogonal_(torch.empty(features.shape[1], width)))

    scaled = inputs * weights[:size, None]
    targets = _sparse(pairs.indices(), odds, pairs.shape).t() @ scaled
    targets += shares.log()[:, None] * scaled.sum(0)
    outputs = targets @ (inputs.T @ scaled + 0.01 * torch.eye(width)).inverse()
    return inputs, outputs - weights[:size] @ outputs[:size]


def _fill_contexts(
    table: HashedEmbedding, tokens: np.ndarray, pairs: Tensor, outputs: Tensor
) -> None:
    """One damped Newton step for each row, from what its last token predicts to what came."""
    size, span = len(pairs), max(table.orders)
    if len(tokens) <= span:
        return
    following = torch.bincount(pairs.indices()[1], pairs.values(), size + 1)[:size, None]
    expected = (pairs @ outputs) / following.clamp(min=1)
    outputs, shares = outputs[:size], following / following.sum()
    spread = (outputs * shares).T @ outputs - (expected * shares).T @ expected
    damping = 0.25 * spread.diag().mean().clamp(min=1e-3)
    inverse = (spread + damping * torch.eye(len(spread))).inverse()

    cases = torch.from_numpy(tokens).unfold(0, span + 1, 1)
    rows = table.rows(cases[:, :-1])
    counts = torch.bincount(rows.flatten(), minlength=table.num_embeddings)
    bits = size.bit_length()
    keys = torch.from_numpy(np.sort((rows << bits | cases[:, -2]) << bits | cases[:, -1], None))
    starts, mask = counts.cumsum(0) - counts, (1 << bits) - 1
    steps = F.embedding_bag(keys & mask, outputs @ inverse, starts, mode="sum")
    steps -= F.embedding_bag(keys >> bits & mask, expected @ inverse, starts, mode="sum")
    limits = _CONTEXT_LIMIT * steps.shape[1] ** 0.5 / steps.norm(dim=1)
    gains = torch.minimum(_CONTEXT_STEP / (counts + _CONTEXT_PRIOR), limits)
    torch.mul(steps, gains[:, None], out=table.weight.data)
