"""A count-based baseline: interpolated Kneser-Ney, conditioned on the category columns.

It mixes two chains of counts: one over all texts, and one over those with the same labels.
Other kinds of condition are accepted and ignored.
"""

import zlib
from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from harness.conditioning.base import Features
from harness.config import DataConfig, ModelConfig, Share
from harness.data.rows import Conditions
from harness.data.tokenizer import END
from harness.data.vocabulary import Vocabulary
from harness.decoding.state import State
from harness.models import base

_MERGE_TOKENS = 2_000_000


class Config(ModelConfig):
    order: Annotated[int, Field(ge=1, le=12)] = 4
    """Tokens in an n-gram."""
    discount: Annotated[float, Field(gt=0, lt=1)] = 0.85
    """Taken from each count, for the shorter context."""
    category_share: Share = 0.35
    """The weight of the chain that counts only texts with the same labels."""


class _Level:
    """Counts of one order. A key is a context's hash above a token, so a context is one slice."""

    def __init__(self) -> None:
        self.keys = np.zeros(0, np.int64)
        self.sums = np.zeros(1, np.int64)
        """The counts, accumulated."""

    def add(self, keys: np.ndarray) -> np.ndarray:
        """Count keys, and give one position of each that is new."""
        order = np.argsort(keys)
        ordered = keys[order]
        starts = np.flatnonzero(np.diff(ordered, prepend=-1))
        distinct, counts = ordered[starts], np.diff(starts, append=len(keys))
        places, known = self.find(distinct)
        totals = np.diff(self.sums)
        totals[places[known]] += counts[known]
        self.keys = np.insert(self.keys, places[~known], distinct[~known])
        self.sums = np.insert(totals, places[~known], counts[~known]).cumsum()
        self.sums = np.insert(self.sums, 0, 0)
        return order[starts[~known]]

    def find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = self.keys.searchsorted(keys)
        known = places < len(self.keys)
        known[known] = self.keys[places[known]] == keys[known]
        return places, known


class Model(base.Model):
    def __init__(self, config: Config, data: DataConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.config, self.size = config, vocabulary.tokenizer.size
        self.bits = self.size.bit_length()
        self.columns = {n: c for n, c in vocabulary.schema.columns.items() if c.kind == "category"}
        self.chains = [
            [_Level() for _ in range(config.order)] for _ in range(1 + bool(self.columns))
        ]
        self._pending: list[np.ndarray] = []

    def features(self, conditions: Sequence[Conditions]) -> list[Features]:
        """A hash of each row's labels, or 0 if one is not given."""
        rows = [
            [v and c.find(v) for n, c in self.columns.items() for v in [row[n]]]
            for row in conditions
        ]
        labels = [0 if None in row else 1 + zlib.crc32(repr(row).encode()) for row in rows]
        return [{"labels": torch.tensor(labels)}]

    def _cases(self, batch: base.Batch) -> np.ndarray:
        """A line for each counted target: its labels, the tokens before it, and itself."""
        recent = F.pad(batch.inputs, (self.config.order - 1, 0), value=END).unfold(
            1, self.config.order, 1
        )
        labels = batch.features[0]["labels"][:, None].expand_as(batch.targets)
        parts = [labels[..., None], recent[..., 1:], batch.targets[..., None]]
        return torch.cat(parts, 2)[batch.counted].numpy()

    def _contexts(self, cases: np.ndarray, chain: int) -> Iterator[np.ndarray]:
        """The lowest key of each case's context, from the empty context to the longest."""
        code = (cases[:, 0] * chain).astype(np.uint64)
        for back in range(1, self.config.order + 1):
            code = (code ^ (code >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
            yield (code >> np.uint64(self.bits + 2) << np.uint64(self.bits)).astype(np.int64)
            code = code + cases[:, -1 - back].astype(np.uint64) + np.uint64(1)

    def count(self, batch: base.Batch) -> None:
        self._pending.append(self._cases(batch))
        if sum(map(len, self._pending)) > max(_MERGE_TOKENS, len(self.chains[0][-1].keys) // 4):
            self._merge()

    def _merge(self) -> None:
        if not self._pending:
            return
        everything, self._pending = np.concatenate(self._pending), []
        for chain, levels in enumerate(self.chains):
            cases = everything[everything[:, 0] > 0] if chain else everything
            # Kneser-Ney: a shorter context counts only the n-grams new to the longer one.
            new = np.arange(len(cases))
            for level, context in reversed(
                [*zip(levels, self._contexts(cases, chain), strict=True)]
            ):
                new = new[level.add(context[new] + cases[new, -1])]

    def _probabilities(self, cases: np.ndarray, *, whole: bool) -> np.ndarray:
        """Of each case's target (cases, 1), or of the whole vocabulary (cases, V)."""
        self._merge()
        discount, chains = self.config.discount, []
        for chain, levels in enumerate(self.chains):
            p = np.full((len(cases), self.size if whole else 1), 1 / self.size)
            for level, context in zip(levels, self._contexts(cases, chain), strict=True):
                low, high = level.keys.searchsorted([context, context + self.size])
                total = np.maximum(level.sums[high] - level.sums[low], 1)
                p *= np.where(high > low, discount * (high - low) / total, 1)[:, None]
                if whole:
                    rows = np.repeat(np.arange(len(cases)), high - low)
                    places = np.arange(len(rows)) + (high - (high - low).cumsum())[rows]
                    columns = level.keys[places] - context[rows]
                else:
                    places, known = level.find(context + cases[:, -1])
                    rows, places, columns = np.flatnonzero(known), places[known], np.zeros(1, int)
                p[rows, columns] += (
                    level.sums[places + 1] - level.sums[places] - discount
                ) / total[rows]
            chains.append(p)
        share = self.config.category_share * (cases[:, :1] > 0)
        return chains[0] * (1 - share) + chains[-1] * share

    def nats(self, batch: base.Batch) -> Tensor:
        p = self._probabilities(self._cases(batch), whole=False)
        nats = torch.zeros(batch.targets.shape)
        return nats.masked_scatter_(batch.counted, -torch.from_numpy(p).log().float())

    def start(self, conditions: Sequence[Conditions], copies: int) -> State:
        cases = torch.full((len(conditions) * copies, self.config.order + 1), END)
        cases[:, 0] = self.features(conditions)[0]["labels"].repeat_interleave(copies)
        return State(copies, own={"cases": cases})

    def step(self, tokens: Tensor, state: State) -> Tensor:
        cases = state.own["cases"]
        cases[:, -1] = tokens.flatten()
        cases[:, 1:-1] = cases[:, 2:].clone()
        p = self._probabilities(cases.numpy(), whole=True)
        return torch.from_numpy(p).float().log().view(*tokens.shape, -1)

    def _named_levels(self) -> Iterator[tuple[str, _Level]]:
        for chain, levels in enumerate(self.chains):
            yield from ((f"chain{chain}.order{i}", level) for i, level in enumerate(levels, 1))

    def weights(self) -> dict[str, Tensor]:
        self._merge()
        weights = {}
        for name, level in self._named_levels():
            weights[f"{name}.keys"] = torch.from_numpy(level.keys)
            weights[f"{name}.counts"] = torch.from_numpy(np.diff(level.sums)).int()
        return weights

    def load_weights(self, weights: dict[str, Tensor]) -> None:
        for name, level in self._named_levels():
            level.keys = weights[f"{name}.keys"].numpy()
            level.sums = np.insert(weights[f"{name}.counts"].numpy().cumsum(dtype=np.int64), 0, 0)
