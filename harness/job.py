"""The main job: prepare, train, evaluate."""

from typing import TYPE_CHECKING

from harness.config import Recipe

if TYPE_CHECKING:
    from harness.evaluation.results import Result


def run(recipe: Recipe) -> "Result | None":
    """The evaluation, unless it is left to a worker or to another rank."""
    from harness.training.start import train

    if train(recipe) and recipe.evaluate.inline:
        from harness.evaluation.worker import evaluate

        return evaluate(str(recipe.run.dir))
    return None
