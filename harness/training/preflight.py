"""Check a recipe against what its run folder holds, and prepare its data."""

import logging

from harness import bundle
from harness.config import Recipe
from harness.data.prepare import prepare, summarise
from harness.data.shards import Shards
from harness.errors import UserError
from harness.recipe import BUDGETS, from_dict
from harness.rundir import RunDir
from harness.training import automatic, transfer

log = logging.getLogger(__name__)

MAY_CHANGE = {
    *BUDGETS,
    *("max_epochs", "automatic"),
    *(
        "adversary_texts",
        "precision",
        "zero",
        "offload",
        "activation_checkpointing",
        "micro_tokens",
        "compile",
    ),
    *("checkpoint_every", "checkpoint_minutes", "keep", "trackers", "spot_url", "timeout_minutes"),
}
"""The `train` keys that say how long and on what a run trains, and not what it is."""


def prepare_run(recipe: Recipe, folder: RunDir) -> tuple[Recipe, Shards]:
    """Refuse what would change an existing run's meaning. The recipe gains what it inherits."""
    record = folder.record() if folder.exists() else None
    tokenizer = None
    if record:
        if record.get("export"):
            raise UserError(f"{folder.url} is an export. Give it as train.init_from, not run.dir.")
        stored = from_dict(record["recipe"])
        recipe = transfer.inherit(recipe, stored) if recipe.train.init_from else recipe
        recipe = automatic.recall(recipe, stored)
        _check_same_run(stored, recipe, folder)
    elif recipe.train.init_from:
        earlier = bundle.load(recipe.train.init_from)
        recipe, tokenizer = transfer.inherit(recipe, earlier.recipe), earlier.tokenizer
    shards = prepare(recipe.data, recipe.data.shards or folder.own_shards_url, tokenizer)
    if record and record["data"] != shards.manifest.digest:
        raise UserError(
            f"{folder.url} was trained on other data than {shards.url}. Use another run.dir."
        )
    log.info("%s", summarise(shards.manifest))
    if not record:
        recipe = automatic.choose(recipe, sum(shard.tokens for shard in shards.manifest.train))
    return recipe, shards


def _check_same_run(stored: Recipe, given: Recipe, folder: RunDir) -> None:
    for section, free in [("model", set()), ("train", MAY_CHANGE)]:
        before, now = (
            getattr(r, section).model_dump(mode="json", exclude=free) for r in (stored, given)
        )
        for key, value in before.items():
            if now.get(key) != value:
                raise UserError(
                    f"{folder.url} is a run with {section}.{key}={value}, not {now.get(key)}. "
                    "Use that value to resume it, or another run.dir for a new run."
                )
