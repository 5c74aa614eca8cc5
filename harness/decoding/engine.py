"""Sampling, greedy and beam search. B is examples, K hypotheses of each, V the vocabulary."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from harness.config import DecodeConfig
from harness.data.rows import Conditions
from harness.data.tokenizer import END
from harness.decoding.sampling import sample
from harness.decoding.spelling import Spelling
from harness.decoding.state import Stepper


class Decoded(NamedTuple):
    tokens: list[int]
    """Without the end-of-text token."""
    log_prob: float
    """Under the model, before any rule or temperature. It includes the end, if it was written."""


class Hypotheses:
    """The texts being written, and the model's cache for them."""

    def __init__(
        self,
        model: Stepper,
        conditions: Sequence[Conditions],
        copies: int,
        spelling: Spelling,
        config: DecodeConfig,
        device: torch.device,
    ) -> None:
        self._model, self._config = model, config
        self._moves, self._bias = spelling.moves.to(device), spelling.bias.to(device)
        self.limit = max(config.max_tokens, spelling.least_tokens)
        self._state = model.start(conditions, copies, len(spelling.forced) + self.limit)
        shape = (len(conditions), copies)
        self.examples = list(range(len(conditions)))
        """Where each remaining example stood in the input."""
        self.tokens = torch.full((*shape, 1), END, device=device)
        self.log_prob = torch.zeros(shape, device=device)
        self._spelled = torch.full(shape, spelling.first_state, device=device)
        for token in spelling.forced:
            self.log_prob += model.step(self.tokens[..., -1], self._state)[..., token]
            self.tokens = torch.cat([self.tokens, torch.full_like(self.tokens[..., :1], token)], 2)

    def scores(self, step: int) -> Tensor:
        """(B, K, V): the model's log probabilities under the rules."""
        self._next = self._model.step(self.tokens[..., -1], self._state)
        scores = self._next + self._bias[self._spelled]
        if step < self._config.min_tokens:
            scores[..., END] = -torch.inf
        return scores

    def text(self, example: int, copy: int, *, ends: bool) -> Decoded:
        log_prob = self.log_prob[example, copy] + (self._next[example, copy, END] if ends else 0)
        return Decoded(self.tokens[example, copy, 1:].tolist(), float(log_prob))

    def extend(self, tokens: Tensor, parents: Tensor | None, keep: list[int]) -> None:
        """Add tokens (B, K) to the hypotheses `parents`, and go on with the examples `keep`."""
        count, copies = tokens.shape
        rows = torch.arange(count * copies, device=tokens.device).view(count, copies)
        if parents is not None:
            rows = rows[:, :1] + parents
        kept = None
        if len(keep) < count:
            kept = torch.tensor(keep, device=tokens.device)
            rows, tokens = rows[kept], tokens[kept]
            self.examples = [self.examples[i] for i in keep]
        if parents is not None or kept is not None:
            self._state.select(rows.flatten(), kept)
        self.log_prob = self.log_prob.flatten()[rows] + self._next.flatten(0, 1)[rows, tokens]
        self._spelled = self._moves[self._spelled.flatten()[rows], tokens]
        self.tokens = torch.cat([self.tokens.flatten(0, 1)[rows], tokens[..., None]], 2)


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
        totals, best = candidates.flatten(1).topk(width)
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
        vocabulary = candidates.shape[2]
        texts.extend(best % vocabulary, best // vocabulary, keep)
        totals = totals[keep]
    else:
        for i, copy in totals.isfinite().nonzero().tolist():
            finished[texts.examples[i]].append((-torch.inf, texts.text(i, copy, ends=False)))
    return [found[i % len(found)][1] for found in finished for i in range(n)]
