"""Plan the global batches, then cut them by rank.

Step N's rows are a pure function of the manifest, the seed and N. A global batch is drawn from
one or more *lanes*, each with its own shards, so that a rank downloads only its lanes' shards.
A lane shuffles its shards, reads a window of them, and groups the window's rows by length.
"""

import itertools
import math
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from harness.config import TrainConfig
from harness.data import keywords
from harness.data.names import Disguiser
from harness.data.rows import Conditions, Row
from harness.data.shards import Shard, Shards
from harness.data.tokenizer import END

LANE_TOKENS = 8192
WINDOW_SHARDS = 4


@dataclass(frozen=True, slots=True)
class Piece:
    """A text, or a window of one. Each token after the first is predicted from those before."""

    tokens: np.ndarray
    conditions: Conditions
    lead_in: int = 0
    """Predictions at the start that an earlier window has counted."""
    first: bool = True
    """Whether the text starts here."""

    def __len__(self) -> int:
        return len(self.tokens) - 1


def _framed(tokens: Sequence[int] | np.ndarray) -> np.ndarray:
    framed = np.full(len(tokens) + 2, END, np.int32)
    framed[1:-1] = tokens
    return framed


def scoring_pieces(
    tokens: Sequence[int] | np.ndarray, conditions: Conditions, context: int
) -> list[Piece]:
    """Windows that count each token once, and overlap so that none is predicted cold."""
    framed, overlap = _framed(tokens), context // 4
    starts = range(0, max(len(framed) - 1 - overlap, 1), context - overlap)
    return [
        Piece(framed[s : s + context + 1], conditions, overlap * (s > 0), s == 0) for s in starts
    ]


def micro_batches(pieces: Sequence[Piece], most_tokens: int) -> list[list[int]]:
    """Indices of pieces of similar length, with at most `most_tokens` padded tokens together."""
    batches: list[list[int]] = []
    widest = 0
    for i in sorted(range(len(pieces)), key=lambda i: -len(pieces[i])):
        if batches and (len(batches[-1]) + 1) * widest <= most_tokens:
            batches[-1].append(i)
        else:
            batches.append([i])
            widest = len(pieces[i])
    return batches


def shard_order(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


@dataclass(frozen=True)
class _Window:
    key: tuple[int, int, int]
    """Epoch, lane and position."""
    shards: list[Shard]
    steps: range


class BatchPlan:
    def __init__(self, shards: Shards, config: TrainConfig, context: int) -> None:
        self._shards, self._config, self._seed = shards, config, config.seed
        batch_tokens = config.batch_tokens
        self._context = min(context, batch_tokens)
        self._columns = shards.vocabulary.schema.columns
        train = shards.manifest.train
        self.steps_per_epoch = max(1, round(sum(shard.tokens for shard in train) / batch_tokens))
        self.lanes = max(1, min(batch_tokens // LANE_TOKENS, len(train)))

    def batches(
        self, step: int, rank: int = 0, ranks: int = 1
    ) -> Generator[list[Piece], None, None]:
        """This rank's part of each global batch, from `step` on. A part may be empty."""
        # Each lane is cut into as few slices as let every rank have the same number.
        slices = ranks // math.gcd(self.lanes, ranks)
        share = self.lanes * slices // ranks
        mine = [divmod(i, slices) for i in range(rank * share, (rank + 1) * share)]
        lanes = sorted({lane for lane, _ in mine})
        pool = ThreadPoolExecutor(WINDOW_SHARDS)
        try:
            for batches in zip(*(self._lane(lane, step, pool) for lane in lanes), strict=True):
                by_lane = dict(zip(lanes, batches, strict=True))
                yield [piece for lane, i in mine for piece in by_lane[lane][i::slices]]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _windows(self, lane: int, step: int) -> Iterator[_Window]:
        train, steps = self._shards.manifest.train, self.steps_per_epoch
        for epoch in itertools.count(step // steps):
            order = shard_order(len(train), self._seed, epoch)
            own = order[lane :: self.lanes]
            groups = np.array_split(own, min(math.ceil(len(own) / WINDOW_SHARDS), steps))
            tokens = np.cumsum([0, *(sum(train[i].tokens for i in group) for group in groups)])
            bounds = epoch * steps + _even_cuts(tokens / tokens[-1] * steps)
            for position, group in enumerate(groups):
                if bounds[position + 1] > step:
                    span = range(bounds[position], bounds[position + 1])
                    yield _Window((epoch, lane, position), [train[i] for i in group], span)

    def _lane(self, lane: int, step: int, pool: ThreadPoolExecutor) -> Iterator[list[Piece]]:
        def fetch(window: _Window) -> tuple[_Window, list[Future]]:
            return window, [pool.submit(self._shards.read, shard) for shard in window.shards]

        # pairwise() asks for the next window early, so it downloads while this one trains.
        for (window, downloads), _ in itertools.pairwise(map(fetch, self._windows(lane, step))):
            rows = [row for download in downloads for row in download.result()]
            batches = self._cut(rows, window)
            disguisers = {
                name: Disguiser((row.conditions[name] for row, _ in rows), column.index)
                for name, column in self._columns.items()
                if column.kind == "text" and column.values and self._config.name_dropout
            }
            for number, batch in zip(window.steps, batches, strict=True):
                if number >= step:
                    rng = np.random.default_rng([self._seed, number, lane, 1])
                    yield [
                        Piece(
                            _framed(rows[i][1])[start : end + 1],
                            self._conditions(rows[i][0], disguisers, rng),
                            first=start == 0,
                        )
                        for i, start, end in batch.tolist()
                    ]

    def _cut(self, rows: list[tuple[Row, np.ndarray]], window: _Window) -> list[np.ndarray]:
        """A (row, start, end) for every piece of every step in the window."""
        rng = np.random.default_rng([self._seed, *window.key, 2])
        spans = []
        for i, (_, tokens) in enumerate(rows):
            length = len(tokens) + 1
            if length <= self._context:
                spans.append((i, 0, length))
            else:  # Cut at other places in each epoch.
                cuts = range(int(rng.integers(1, self._context + 1)), length, self._context)
                spans += [(i, *span) for span in itertools.pairwise([0, *cuts, length])]
        pieces = rng.permutation(np.array(spans))
        lengths = pieces[:, 2] - pieces[:, 1]
        order = np.argsort(lengths, kind="stable")
        ends = np.cumsum(lengths[order])
        steps = len(window.steps)
        cut_at = np.searchsorted(ends, np.arange(steps + 1) * ends[-1] / steps, side="right")
        batches = np.split(pieces[order], _even_cuts(cut_at)[1:-1].clip(0))
        return [batches[i] for i in rng.permutation(steps)]

    def _conditions(
        self, row: Row, disguisers: dict[str, Disguiser], rng: np.random.Generator
    ) -> Conditions:
        conditions = dict(row.conditions)
        # Guidance contrasts with no condition at all, which single drops would seldom give.
        blank = len(conditions) > 1 and rng.random() < self._config.condition_dropout
        for name, column in self._columns.items():
            if blank or rng.random() < self._config.condition_dropout:
                conditions[name] = None
            elif column.drawn:
                conditions[name] = keywords.draw(row.text, rng)
            elif name in disguisers and rng.random() < self._config.name_dropout:
                value = conditions[name]
                conditions[name] = value and disguisers[name](value, row.text, rng)
        return conditions


def _even_cuts(cuts: np.ndarray) -> np.ndarray:
    """Whole numbers near `cuts` that rise at every place, and end where `cuts` ends."""
    places = np.arange(len(cuts))
    slack = np.maximum.accumulate(np.round(cuts).astype(np.int64) - places)
    return np.minimum(slack, round(cuts[-1]) - places[-1]) + places
