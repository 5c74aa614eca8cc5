"""Start or resume a run: check it, prepare its data, build its model and train it."""

import logging
import time
from contextlib import closing, suppress
from typing import Any

import torch

from harness import bundle, hardware, storage
from harness.config import Recipe
from harness.data.prepare import adopt_settings
from harness.data.shards import Shards
from harness.errors import HarnessError, Stopped, Superseded, UserError
from harness.models import family
from harness.models.base import Model
from harness.models.shell import build_model
from harness.rundir import OPTIMIZER, WEIGHTS, Checkpoint, RunDir, Status
from harness.training import transfer
from harness.training.adversary import train_adversary
from harness.training.engines import Counting, DataParallel, Engine
from harness.training.loop import Trainer
from harness.training.monitor import check_trackers
from harness.training.preflight import prepare_run
from harness.training.ranks import Ranks
from harness.training.warm_start import warm_start
from harness.training.zero import Zero

log = logging.getLogger(__name__)


def train(recipe: Recipe) -> bool:
    """Train until the budget is spent. True on the rank that should go on to evaluate."""
    hardware.keep_freed_memory()
    folder = RunDir(str(recipe.run.dir))
    with closing(Ranks(recipe.train)) as ranks:
        precision = hardware.choose_precision(recipe.train.precision, ranks.device)
        recipe, job, last = ranks.on_main(lambda: _open_run(recipe, folder, ranks, precision))
        status: Status | None = "failed"
        try:
            shards = Shards(recipe.data.shards or folder.own_shards_url)
            shards.manifest  # noqa: B018 (a node that cannot see the shards is told why)
            torch.manual_seed(recipe.train.seed)
            model = build_model(recipe.model, recipe.data, shards.vocabulary)
            seconds = last.seconds if last else _initialise(model, recipe, shards, ranks)
            with closing(_engine(recipe)(model, recipe.train, precision, ranks)) as engine:
                if last:
                    engine.load(
                        folder.read_tensors(last, WEIGHTS), folder.read_tensors(last, OPTIMIZER)
                    )
                Trainer(engine, recipe, shards, folder, job).run(last.step if last else 0, seconds)
            if count := recipe.train.adversary_texts:
                ranks.on_main(lambda: train_adversary(folder.url, count))
            status = "finished"
        except (Stopped, Superseded, KeyboardInterrupt):
            status = "stopped"
            raise
        except (RuntimeError, MemoryError) as error:
            if hardware.is_out_of_memory(error):
                raise UserError(
                    f"Out of memory. Lower train.micro_tokens={recipe.train.micro_tokens}, which "
                    "does not change the result, or model.width, or raise train.zero."
                ) from error
            if not (isinstance(error, torch.distributed.DistError) or "gloo" in str(error).lower()):
                raise
            status = None  # A launcher may yet restart the job.
            raise HarnessError(
                "Lost contact with another rank. The same command resumes the run."
            ) from error
        finally:
            if ranks.is_main and status:
                with suppress(storage.StorageError):  # The first error is the one to report.
                    folder.set_status(job, status)
        return ranks.is_main


def _initialise(model: Model, recipe: Recipe, shards: Shards, ranks: Ranks) -> float:
    """Give a new run its first weights. Gives the seconds of the budget that this took."""
    if earlier := recipe.train.init_from:
        transfer.copy_weights(bundle.load(earlier), model, shards.vocabulary.schema)
        return 0
    started = time.perf_counter()
    if recipe.train.counted_pairs:
        ranks.on_main(lambda: warm_start(model, shards, recipe.train))
        ranks.share(model.weights().values())
    return time.perf_counter() - started


def _engine(recipe: Recipe) -> type[Engine]:
    if hasattr(getattr(family(recipe.model.family), "Model", None), "count"):
        return Counting
    return Zero if recipe.train.zero else DataParallel


def _open_run(
    recipe: Recipe, folder: RunDir, ranks: Ranks, precision: str
) -> tuple[Recipe, str, Checkpoint | None]:
    """Refuse what cannot work before anything is changed. Then take the run over."""
    if _engine(recipe) is Counting and (ranks.count > 1 or recipe.train.zero):
        raise UserError(
            f"model.family={recipe.model.family} counts in one process and has no optimizer to "
            "shard. Run it on one rank, with train.zero=0."
        )
    check_trackers(recipe.train)
    recipe, shards = prepare_run(recipe, folder)
    data = adopt_settings(recipe.data, shards)
    data.shards = data.shards and storage.absolute(data.shards)
    recipe = recipe.model_copy(update={"data": data})
    job = folder.claim()
    shards.vocabulary.save(folder.vocabulary_url)
    machine: dict[str, Any] = hardware.describe(ranks.device) | {
        "ranks": ranks.count,
        "precision": precision,
    }
    folder.write_record(
        recipe=recipe.model_dump(mode="json"), hardware=machine, data=shards.manifest.digest
    )
    last = next(reversed(folder.checkpoints()), None)
    log.info(
        "%s %s on %d × %s, in %s",
        f"Resuming at step {last.step:,} of" if last else "Training",
        *(folder.url, ranks.count, machine["device"], precision),
    )
    return recipe, job, last
