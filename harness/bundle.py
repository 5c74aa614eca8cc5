"""Open a run folder, or an export, as a trained model: `harness.load`."""

import os

import torch

from harness import hardware
from harness.data.vocabulary import Vocabulary
from harness.errors import UserError
from harness.models.shell import build_model
from harness.recipe import from_dict
from harness.rundir import WEIGHTS, RunDir
from harness.writer import Writer

__all__ = ["Writer", "load"]


def load(run: str | os.PathLike[str], step: int | None = None) -> Writer:
    """The model at a run's newest whole checkpoint, or at `step`."""
    folder = RunDir(os.fspath(run))
    record = folder.record()
    recipe = from_dict(record["recipe"])
    while True:
        found = [c for c in folder.checkpoints() if step in (None, c.step)]
        if not found:
            which = "checkpoint yet" if step is None else f"checkpoint at step {step}"
            raise UserError(f"{folder.url} has no {which}. Train it, or wait for the trainer.")
        try:
            weights = folder.read_tensors(found[-1], WEIGHTS)
            break
        except FileNotFoundError:
            if found[-1] in folder.checkpoints():  # Otherwise it was pruned just now.
                raise UserError(
                    f"{folder.url} has lost the weights of step {found[-1].step}. Restore them."
                ) from None
    vocabulary = Vocabulary.load(folder.vocabulary_url)
    if record.get("export") and recipe.data.pretrained:
        recipe.data.pretrained = folder.url  # The export is a Hugging Face folder too.
    with torch.random.fork_rng(devices=[]):
        model = build_model(recipe.model, recipe.data, vocabulary)
    if weights:
        model.load_weights(weights)
    model.to(hardware.best_device()).eval()
    return Writer(model, recipe, vocabulary, folder, found[-1].step)
