"""Score a run's newest checkpoint, or each as it appears. Only the run folder is shared."""

import logging
import time
from collections.abc import Iterator

from harness import bundle
from harness.data.shards import Shards
from harness.errors import UserError
from harness.evaluation.history import History
from harness.evaluation.report import publish
from harness.evaluation.results import Result
from harness.evaluation.scoring import Scorer, settings_of
from harness.recipe import from_dict
from harness.rundir import RunDir
from harness.storage import StorageError

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, run_url: str, data: str | None = None) -> None:
        self.run = RunDir(run_url)
        self.history = History(self.run, data)
        self._scorer: Scorer | None = None

    def score(self, step: int) -> Result | None:
        """Score and store a checkpoint. None if the trainer pruned it first."""
        try:
            writer = bundle.load(self.run.url, step)
        except UserError:
            if step in self.steps():
                raise
            log.info("Step %d was pruned before it could be scored", step)
            return None
        log.info("Scoring step %d", step)
        # A resumed run may have other decode or evaluate settings.
        if self._scorer is None or self._scorer.settings != settings_of(writer.recipe):
            self._scorer = Scorer(writer, Shards(self.run.shards_url), self.history.file)
        result, samples = self._scorer.score(writer)
        self.history.add(result, samples)
        return result

    def steps(self) -> list[int]:
        return [checkpoint.step for checkpoint in self.run.checkpoints()]


def evaluate(run_url: str, data: str | None = None) -> Result:
    """Score the newest checkpoint on the validation rows, or on the table `data`, and report."""
    worker = Worker(run_url, data)
    settings = settings_of(from_dict(worker.run.record()["recipe"]))
    result = None
    while result is None:
        if not (steps := worker.steps()):
            raise UserError(
                f"{worker.run.url} has no checkpoint yet. Wait for one with "
                "`harness evaluate RUN --follow`."
            )
        result = worker.history.results().get(steps[-1])
        # A run's validation rows never change, but a file's may.
        if result is None or result.settings != settings or data:
            result = worker.score(steps[-1])
    publish(worker.history)
    return result


def follow(
    run_url: str, data: str | None = None, *, poll: float = 2.0, linger: float = 60.0
) -> Iterator[Result]:
    """Score every checkpoint that has no result yet, newest first, until the run is over.

    A run that stopped or failed is given `linger` seconds to be restarted.
    """
    worker = Worker(run_url, data)
    log.info("Following %s", worker.run.url)
    published: list[int] = []
    last_active = time.monotonic()
    while True:
        try:
            # Read before the checkpoints, so that the last one cannot slip in between.
            status = worker.run.status()
            scored = list(worker.history.results())
            if scored != published:  # The worker before this one may have died in between.
                publish(worker.history)
                published = scored
            if waiting := set(worker.steps()).difference(scored):
                if result := worker.score(max(waiting)):
                    published = publish(worker.history)
                    yield result
                continue
            if status in (None, "running"):
                last_active = time.monotonic()
            elif status == "finished" or time.monotonic() - last_active >= linger:
                publish(worker.history)
                log.info("The run has %s, and every checkpoint is scored", status)
                return
        except StorageError as error:
            log.warning("%s Still waiting.", error)
            last_active = time.monotonic()
        time.sleep(poll)
