"""Settings that suit the amount of data and the budget: `train.automatic`.

They are chosen at a run's first start and stored with it. They never depend on the hardware.
"""

import math
from typing import Any

from harness.config import Recipe

NOMINAL_TOKENS_A_MINUTE = 2_000_000
"""What two CPU cores train. It turns a budget in minutes into passes over the data."""
_MOST_COUNTED = 4_000_000


def choose(recipe: Recipe, corpus_tokens: int) -> Recipe:
    train = recipe.train
    batch = train.batch_tokens
    if train.minutes:
        passes = train.minutes * NOMINAL_TOKENS_A_MINUTE / corpus_tokens
    else:
        passes = train.epochs or (train.steps or 0) * batch / corpus_tokens
    passes = min(passes, train.max_epochs or passes)
    if not train.steps:
        batch //= 4 if corpus_tokens < 300_000 else 1
        batch *= 2 if passes * corpus_tokens >= 3_000_000 else 1
    trained = int(passes * corpus_tokens)
    # Counting takes a small share of the budget, and leaves half of a corpus to stream in later.
    pairs = min(8 * trained, max(corpus_tokens // 2, 1_000_000), corpus_tokens, _MOST_COUNTED)
    unreached = max(corpus_tokens - trained * 5 // 4, 0)
    contexts = min(pairs, unreached) if "train.counted_contexts" in train.automatic else 0
    # A row for every four to eight tokens is enough, and more would only swell the checkpoints.
    enough = 2 ** max((trained + contexts).bit_length() - 3, 12)
    values: dict[str, Any] = {
        "train.batch_tokens": batch,
        "train.counted_pairs": pairs,
        "train.counted_contexts": contexts,
        "model.hashed_rows": min(recipe.model.hashed_rows, enough),
    }
    if passes > 2.5:
        # Seen again and again, rows would be learned by heart, above all by the hashed table.
        values["model.hashed_rows"] = 0
        values["model.dropout"] = round(min(0.04 * math.log2(passes), 0.3), 2)
        values["train.weight_decay"] = 0.1
    return _with(recipe, values)


def recall(recipe: Recipe, stored: Recipe) -> Recipe:
    """The choices of the run's first start, for keys that the user still leaves open."""
    places = (key.split(".") for key in recipe.train.automatic)
    return _with(recipe, {f"{s}.{k}": getattr(getattr(stored, s), k) for s, k in places})


def _with(recipe: Recipe, values: dict[str, Any]) -> Recipe:
    recipe = recipe.model_copy(deep=True)
    for key in values.keys() & set(recipe.train.automatic):
        section, name = key.split(".")
        setattr(getattr(recipe, section), name, values[key])
    return recipe
