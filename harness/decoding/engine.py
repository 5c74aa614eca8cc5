"""Sampling, greedy and beam search. B is examples, K hypotheses of each, V the vocabulary."""

import numpy as np
import torch
from torch import Tensor

from harness.config import DecodeConfig
from harness.data.tokenizer import END
from harness.decoding.hypotheses import Decoded, Hypotheses
from harness.decoding.sampling import sample


def draw(texts: Hypotheses, streams: np.ndarray, config: DecodeConfig) -> list[Decoded]:
    """One sampled or greedy text for each example. A finished one leaves the batch."""
    done: dict[int, Decoded] = {}
    for step in range(texts.limit):
        scores = texts.scores(step)[:, 0]
        if config.strategy == "greedy":
            tokens = scores.argmax(1)
        else:
            tokens = sample(scores, streams[texts.examples], step, config)
        keep = []
        for i, token in enumerate(tokens.tolist()):
            if token == END:
                done[texts.examples[i]] = texts.text(i, 0, ends=True)
            else:
                keep.append(i)
        if not keep:
            break
        texts.extend(tokens[:, None], None, keep)
    else:
        done |= {example: texts.text(i, 0, ends=False) for i, example in enumerate(texts.examples)}
    return [done[example] for example in range(len(done))]


def beam_search(texts: Hypotheses, n: int, config: DecodeConfig) -> list[Decoded]:
    """The best `n` texts of each example, best first. One that ends beats one that is cut."""
    count, width = texts.log_prob.shape
    finished: list[list[tuple[float, Decoded]]] = [[] for _ in range(count)]
    totals = torch.full_like(texts.log_prob, -torch.inf)
    totals[:, 0] = 0  # The hypotheses start out alike, so only one may branch.
    for step in range(texts.limit):
        candidates = texts.scores(step).add_(totals[..., None])
        endings = candidates[..., END].clone()
        candidates[..., END] = -torch.inf
        totals, parents, tokens = _best(candidates, config.diversity)
        length = (step + 1) ** config.length_penalty
        for i, copy in ((endings >= totals[:, -1:]) & endings.isfinite()).nonzero().tolist():
            ended = float(endings[i, copy]) / length, texts.text(i, copy, ends=True)
            finished[texts.examples[i]].append(ended)
        keep = []
        for i, leader in enumerate(totals[:, 0].tolist()):
            found = finished[texts.examples[i]]
            found.sort(key=lambda ended: -ended[0])
            if len(found) < width or leader / length > found[n - 1][0]:
                keep.append(i)
        if not keep:
            break
        texts.extend(tokens, parents, keep)
        totals = totals[keep]
    else:
        for i, copy in totals.isfinite().nonzero().tolist():
            finished[texts.examples[i]].append((-torch.inf, texts.text(i, copy, ends=False)))
    return [found[i % len(found)][1] for found in finished for i in range(n)]


def _best(candidates: Tensor, diversity: float) -> tuple[Tensor, Tensor, Tensor]:
    """The totals, parents and tokens (B, K) of each example's best continuations."""
    _, width, vocabulary = candidates.shape
    if not diversity:
        # The best K continuations use at most K tokens, and those are quicker to find.
        tokens = candidates.amax(1).topk(min(width, vocabulary)).indices
        totals, best = candidates.take_along_dim(tokens[:, None], 2).flatten(1).topk(width)
        return totals, best // tokens.shape[1], tokens.gather(1, best % tokens.shape[1])
    siblings, tokens = candidates.topk(min(width, vocabulary))
    ranks = torch.arange(siblings.shape[2], device=siblings.device)
    totals, best = (siblings - diversity * ranks).flatten(1).topk(width)
    return totals, best // len(ranks), tokens.flatten(1).gather(1, best)
