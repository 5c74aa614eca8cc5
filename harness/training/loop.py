"""The one training loop, for every model and every engine."""

import itertools
import logging
import time
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import torch

from harness.config import Recipe
from harness.data.batches import BatchPlan, Piece, micro_batches, scoring_pieces
from harness.data.shards import Shards
from harness.data.tokenizer import END
from harness.errors import Stopped
from harness.models.base import Batch, Objective, shortfall
from harness.rundir import Checkpoint, RunDir
from harness.training.checkpoints import Uploader
from harness.training.engines import Engine
from harness.training.interruption import stop_requests
from harness.training.monitor import Monitor
from harness.training.schedule import Schedule

log = logging.getLogger(__name__)


class Trainer:
    def __init__(
        self, engine: Engine, recipe: Recipe, shards: Shards, folder: RunDir, job: str
    ) -> None:
        self.engine, self.ranks, self.config = engine, engine.ranks, recipe.train
        self.folder, self.job = folder, job
        config, context = recipe.train, recipe.model.context
        self.plan = BatchPlan(shards, config, context)
        self.schedule = Schedule(config, self.plan.steps_per_epoch, one_pass=engine.one_pass)
        self.uploader = Uploader(folder, config.keep)
        self.valid = _validation_pieces(shards, context, config.valid_tokens)
        # A rank with too few rows fills up with this, since ranks must keep in step.
        self.filler = Piece(np.full(2, END), dict.fromkeys(recipe.data.conditions), lead_in=1)

    def run(self, step: int, seconds: float) -> None:
        """Train from this point until the budget is spent."""
        config, ranks = self.config, self.ranks
        progress = self.schedule.progress(step, seconds)
        with (
            closing(self.uploader),
            stop_requests(config.spot_url) as asked_to_stop,
            _ahead(self.plan.batches(step, ranks.rank, ranks.count)) as batches,
            closing(Monitor(self.engine, self.folder, config)) as monitor,
        ):
            started, saved_at = time.perf_counter() - seconds, seconds
            while progress < 1:
                before = time.perf_counter()
                pieces = next(batches)
                waited = time.perf_counter() - before
                micro, tokens, texts = self._share(pieces)
                # Dropout depends on the step alone, so a resumed run needs no generator state.
                _seed(config.seed, step, ranks.rank)
                rates = self.schedule.rates(step, progress)
                weight = 1 / max(tokens if config.loss == "token" else texts, 1)
                feedback = config.feedback * (progress >= config.feedback_after)
                objective = Objective(config.label_smoothing, feedback, config.unlikelihood)
                update = self.engine.update(micro, weight, rates, objective)
                step += 1

                signals = [
                    time.perf_counter() - started,
                    asked_to_stop.is_set(),
                    self.uploader.failed,
                ]
                seconds, stop, failed = ranks.gather(signals).amax(0).tolist()
                progress = self.schedule.progress(step, seconds)
                monitor.add(step, progress, rates.general, update, tokens, waited)
                if failed:
                    break
                due = seconds - saved_at >= 60 * config.checkpoint_minutes
                if (
                    due
                    or stop
                    or progress == 1
                    or step % (config.checkpoint_every or step + 1) == 0
                ):
                    self._checkpoint(step, seconds, monitor)
                    saved_at = seconds
                if stop:
                    break
            ranks.on_main(self.uploader.wait)
        if progress < 1:
            raise ranks.said_once(
                Stopped(f"Saved at step {step}. The same command resumes the run.")
            )

    def _share(self, pieces: Sequence[Piece]) -> tuple[list[Batch], int, int]:
        """This rank's micro-batches, and the tokens and texts of all ranks together."""
        groups = [
            [pieces[i] for i in group] for group in micro_batches(pieces, self.config.micro_tokens)
        ]
        own = [len(groups), sum(len(p) - p.lead_in for p in pieces), sum(p.first for p in pieces)]
        table = self.ranks.gather(own).long()
        groups += [[self.filler]] * (max(int(table[:, 0].max()), 1) - len(groups))
        groups = [group + [self.filler] * shortfall(len(group)) for group in groups]
        _, tokens, texts = table.sum(0).tolist()
        return [self.engine.model.batch(group) for group in groups], tokens, texts

    def _checkpoint(self, step: int, seconds: float, monitor: Monitor) -> None:
        monitor.flush()
        batches, tokens, _ = self._share(self.valid[self.ranks.rank :: self.ranks.count])
        self.engine.model.eval()
        with torch.no_grad():
            nats = sum(self.engine.nats(batch).sum().item() for batch in batches)
        self.engine.model.train()
        valid_loss = self.ranks.gather([nats]).sum().item() / tokens
        monitor.check(step, valid_loss)
        weights, state = self.engine.save()
        checkpoint, rows = (
            Checkpoint(step, seconds, valid_loss, self.job),
            monitor.take_rows(valid_loss),
        )
        self.ranks.on_main(lambda: self.uploader.submit(checkpoint, weights, state, rows))


@contextmanager
def _ahead(batches: Generator[list[Piece], None, None]) -> Iterator[Iterator[list[Piece]]]:
    """Make each batch during the step before. The budget and the metrics start after the first."""
    with closing(batches), ThreadPoolExecutor(1) as pool:
        first = next(batches)
        futures = (pool.submit(next, batches) for _ in itertools.count())
        yield itertools.chain([first], (made.result() for made, _ in itertools.pairwise(futures)))


def _seed(*key: int) -> None:
    seed = int(np.random.SeedSequence(key).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_available():
        torch.cuda.manual_seed(seed)


def _validation_pieces(shards: Shards, context: int, tokens: int) -> list[Piece]:
    pieces: list[Piece] = []
    for row, text in shards.tokenised("valid"):
        for piece in scoring_pieces(text, row.conditions, context):
            pieces.append(piece)
            if (tokens := tokens - len(piece)) <= 0:
                return pieces
    return pieces
