"""`train.init_from`: carry an earlier run's model over to new data."""

from harness.config import Recipe
from harness.data.rows import Schema
from harness.errors import UserError
from harness.models.base import Model
from harness.writer import Writer

_TOKENIZER_SETTINGS = {"tokenizer", "vocab_size", "clean", "pretrained"}
_ENCODER = "conditioner.encoders."


def inherit(recipe: Recipe, earlier: Recipe) -> Recipe:
    """The recipe with the earlier run's model and tokenizer."""
    if earlier.model.family == "ngram":
        raise UserError(f"train.init_from={recipe.train.init_from} only counts. Train afresh.")
    data = recipe.data.model_copy(update=earlier.data.model_dump(include=_TOKENIZER_SETTINGS))
    model = earlier.model.model_copy(update={"dropout": recipe.model.dropout})
    still_open = [key for key in recipe.train.automatic if key != "model.hashed_rows"]
    train = recipe.train.model_copy(update={"automatic": still_open})
    return recipe.model_copy(update={"data": data, "model": model, "train": train})


def copy_weights(earlier: Writer, model: Model, schema: Schema) -> None:
    """Columns are matched by name and categories by label. What is new keeps its fresh weights."""
    old, old_columns = earlier.model.weights(), earlier.schema.columns
    for key, tensor in model.weights().items():
        if not key.startswith(_ENCODER):
            tensor.copy_(old.get(key, tensor))
            continue
        place, _, rest = key.removeprefix(_ENCODER).partition(".")
        name, column = list(schema.columns.items())[int(place)]
        if name not in old_columns or old_columns[name].kind != column.kind:
            continue
        known = old.get(f"{_ENCODER}{list(old_columns).index(name)}.{rest}", tensor)
        if column.kind != "category":
            tensor.copy_(known)
            continue
        for row, label in enumerate(column.values):
            if (before := old_columns[name].find(label)) is not None:
                tensor[row] = known[before]
